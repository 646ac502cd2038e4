"""Single requests, for checks that choose the replica or look at the response itself."""

import json
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

from daemons import Fault

Json = dict[str, Any]

REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {
        "elicitation": {"form": {}},
        "extensions": {"io.modelcontextprotocol/tasks": {}},
    },
}
# Below the 15 s after which a stream gets a comment, so that a silent one times out.
SILENCE = 10


def post(url: str, method: str, params: Json, **headers: str) -> HTTPResponse:
    headers |= {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    connection = HTTPConnection(urlsplit(url).netloc, timeout=SILENCE)
    connection.request("POST", "/mcp", body, {**headers, "Connection": "close"})
    return connection.getresponse()


def modern(url: str, method: str, **params: Any) -> HTTPResponse:
    headers = {"MCP-Protocol-Version": REVISION, "Mcp-Method": method}
    if name := params.get("name") or params.get("taskId"):
        headers["Mcp-Name"] = name
    return post(url, method, {**params, "_meta": META}, **headers)


def messages(response: HTTPResponse) -> Iterator[Json]:
    if response.headers.get_content_type() == "application/json":
        yield json.load(response)
    for line in response:
        if line.startswith(b"data:") and line[5:].strip():
            yield json.loads(line[5:])


def reply(url: str, method: str, **params: Any) -> Json:
    with modern(url, method, **params) as response:
        for message in messages(response):
            if "id" in message:
                return message
    raise Fault(f"{method} got status {response.status} and no reply")


def result(url: str, method: str, **params: Any) -> Json:
    message = reply(url, method, **params)
    if "result" not in message:
        raise Fault(f"{method} got {message}")
    return dict(message["result"])


def hear(stream: Iterator[Json], method: str, **params: str) -> Json:
    try:
        for message in stream:
            if message.get("method") == method and params.items() <= message["params"].items():
                return dict(message["params"])
    except TimeoutError:
        pass
    raise Fault(f"no {method} came with {params}")


def open_session(url: str) -> str:
    client = {"name": "replicas", "version": "1"}
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    with post(url, "initialize", params) as response:
        return response.headers.get("Mcp-Session-Id", "")


def ping(url: str, session: str) -> int:
    with post(url, "ping", {}, **{"Mcp-Session-Id": session}) as response:
        return response.status
