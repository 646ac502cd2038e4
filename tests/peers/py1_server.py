"""A 2025-11-25 server on the 1.x Python SDK: on stdio, or with `--http`."""

import sys
from functools import partial
from typing import Any

import anyio
from common import SIGN_IN, serve_http
from mcp import types
from mcp.server.experimental.task_context import ServerTaskContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

CONFIRM = {"type": "object", "properties": {"confirm": {"type": "boolean"}}}


def text(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


def prompt(text: str) -> list[types.SamplingMessage]:
    return [types.SamplingMessage(role="user", content=types.TextContent(type="text", text=text))]


def said(reply: types.CreateMessageResult) -> str:
    assert isinstance(reply.content, types.TextContent)
    return reply.content.text


def deleted(filename: str, reply: types.ElicitResult) -> types.CallToolResult:
    return text(f"Deleted '{filename}'" if reply.content == {"confirm": True} else "Kept")


async def list_tools() -> list[types.Tool]:
    optional = types.ToolExecution(taskSupport="optional")
    tool = partial(types.Tool, inputSchema={"type": "object"})
    plain = [tool(name=name) for name in ("echo", "write_haiku", "sign_in", "delegate")]
    return [*plain, tool(name="confirm_delete", execution=optional)]


async def call_tool(
    server: Server, name: str, arguments: dict[str, Any]
) -> types.CallToolResult | types.CreateTaskResult:
    context = server.request_context
    session, call = context.session, context.request_id
    match name:
        case "echo":
            return text(arguments["text"])
        case "confirm_delete" if context.experimental.is_task:

            async def work(task: ServerTaskContext) -> types.CallToolResult:
                return deleted(arguments["filename"], await task.elicit("Delete?", CONFIRM))

            created: types.CreateTaskResult = await context.experimental.run_task(work)
            return created
        case "confirm_delete":
            return deleted(arguments["filename"], await session.elicit("Delete?", CONFIRM, call))
        case "write_haiku":
            messages = prompt(f"Write a haiku about {arguments['topic']}")
            haiku = await session.create_message(messages, max_tokens=50, related_request_id=call)
            return text(f"Haiku:\n{said(haiku)}")
        case "sign_in":
            visit = await session.elicit_url("Sign in", SIGN_IN, arguments["ticket"], call)
            return text("Signed in" if visit.action == "accept" else "Not signed in")
        case "delegate":
            form = await session.experimental.elicit_as_task("Go on?", CONFIRM)
            reply = await session.experimental.create_message_as_task(prompt("Go on"), max_tokens=9)
            return text(f"{str(form.content == {'confirm': True}).lower()}, {said(reply)}")
    raise ValueError(f"there is no tool {name}")


def build() -> Server:
    server = Server("py1")
    server.experimental.enable_tasks()
    server.list_tools()(list_tools)  # type: ignore[no-untyped-call]
    server.call_tool()(partial(call_tool, server))
    return server


async def main() -> None:
    server = build()
    if "--http" not in sys.argv:
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())
        return

    # A server for each session: the first client to leave a shared one stops everyone's tasks.
    server.run = lambda *args, **named: build().run(*args, **named)  # type: ignore[method-assign]
    manager = StreamableHTTPSessionManager(server)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await manager.handle_request(scope, receive, send)

    async with manager.run():
        await serve_http(app)


anyio.run(main)
