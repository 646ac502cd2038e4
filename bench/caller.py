"""A raw HTTP client of either era, which never repeats a request."""

import json
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

from programs import ERAS

Json = dict[str, Any]

MIB = 1 << 20
ASKS: Json = {"elicitation": {}}
TASKS: Json = {**ASKS, "extensions": {"io.modelcontextprotocol/tasks": {}}}


class Refused(Exception):
    pass


FAILURES = (Refused, OSError, HTTPException)


@dataclass(frozen=True)
class Request:
    body: bytes
    headers: dict[str, str]
    verb: str = "POST"


def modern(method: str, capabilities: Json, **params: Any) -> Request:
    meta = {
        "io.modelcontextprotocol/protocolVersion": ERAS["modern"],
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    }
    headers = {"MCP-Protocol-Version": ERAS["modern"], "Mcp-Method": method}
    if name := params.get("name") or params.get("taskId"):
        headers["Mcp-Name"] = name
    return Request(encode(id=1, method=method, params={**params, "_meta": meta}), headers)


def call(tool: str, capabilities: Json, **arguments: Any) -> Request:
    return modern("tools/call", capabilities, name=tool, arguments=arguments)


def legacy(session: str, verb: str = "POST", **message: Any) -> Request:
    headers = {"MCP-Protocol-Version": ERAS["legacy"], "Mcp-Session-Id": session}
    return Request(encode(**message) if message else b"", headers, verb)


def encode(**message: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode()


def messages(response: HTTPResponse) -> Iterator[Json]:
    if response.headers.get_content_type() == "application/json":
        yield json.load(response)
    for line in response:
        if line.startswith(b"data:") and line[5:].strip():
            yield json.loads(line[5:])


def result_of(stream: Iterator[Json]) -> Json:
    """Reads a response to its end."""
    *_, reply = {"error": "no reply"}, *stream
    if "result" not in reply:
        raise Refused(reply.get("error"))
    return dict(reply["result"])


@dataclass(frozen=True)
class Caller:
    """Whom the server charges: a principal, or without one an address on loopback."""

    port: int
    principal: str = ""
    address: str = "127.0.0.1"

    def connect(self, seconds: float) -> "Connection":
        return Connection(self, seconds)


class Connection:
    """Opens its socket when it first needs one, and counts the bytes that it offers."""

    def __init__(self, caller: Caller, seconds: float) -> None:
        self.caller, self.offered = caller, 0
        self.http = HTTPConnection("127.0.0.1", caller.port, seconds, (caller.address, 0))

    def open_unread(self) -> None:
        """The kernel would otherwise take megabytes of a reply off the server's hands."""
        self.http.connect()
        self.http.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)

    def send(self, request: Request, withheld: int = 0) -> None:
        headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Content-Length": str(len(request.body) + withheld),
            **request.headers,
        }
        if self.caller.principal:
            headers["Authorization"] = f"Bearer {self.caller.principal}"
        self.offered += len(request.body)
        self.http.request(request.verb, "/mcp", request.body, headers)

    def response(self, request: Request) -> HTTPResponse:
        self.send(request)
        response = self.http.getresponse()
        if response.status >= 300:
            raise Refused(f"HTTP {response.status}: {response.read(300).decode()}")
        return response

    def result(self, request: Request) -> Json:
        return result_of(messages(self.response(request)))

    def open_session(self) -> str:
        client = {"name": "bench", "version": "1"}
        params = {"protocolVersion": ERAS["legacy"], "capabilities": ASKS, "clientInfo": client}
        response = self.response(Request(encode(id=0, method="initialize", params=params), {}))
        result_of(messages(response))
        session = response.headers["Mcp-Session-Id"]
        self.response(legacy(session, method="notifications/initialized")).read()
        return session

    def close(self) -> None:
        self.http.close()
