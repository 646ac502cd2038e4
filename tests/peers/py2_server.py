"""A 2026-07-28 server on the 2.x Python SDK, which has no tasks: on stdio, or with `--http`."""

import sys
from typing import Annotated

import anyio
from common import serve_http
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve, Sample
from mcp.types import CreateMessageResult, SamplingMessage, TextContent
from pydantic import BaseModel

server = MCPServer("py2", log_level="WARNING")


class Confirm(BaseModel):
    confirm: bool


def ask_person() -> Elicit[Confirm]:
    return Elicit("Delete?", Confirm)


def ask_model(topic: str) -> Sample:
    prompt = TextContent(type="text", text=f"Write a haiku about {topic}")
    return Sample([SamplingMessage(role="user", content=prompt)], max_tokens=50)


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
def confirm_delete(filename: str, reply: Annotated[Confirm, Resolve(ask_person)]) -> str:
    return f"Deleted '{filename}'" if reply.confirm else "Kept"


@server.tool()
def write_haiku(topic: str, reply: Annotated[CreateMessageResult, Resolve(ask_model)]) -> str:
    assert isinstance(reply.content, TextContent)
    return f"Haiku:\n{reply.content.text}"


if "--http" in sys.argv:
    anyio.run(serve_http, server.streamable_http_app())
else:
    server.run()
