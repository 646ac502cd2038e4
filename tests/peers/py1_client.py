"""A 2025-11-25 client on the 1.x Python SDK.

Its argument is a URL, or a server's program. `--task-only` is for one with only `confirm_delete`.
"""

import sys

import anyio
import httpx
from common import report
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from py_answers import calls, elicit, sample, text


async def main(target: str) -> None:
    resumed: list[str] = []

    async def watch(request: httpx.Request) -> None:
        if "last-event-id" in request.headers:
            resumed.append(request.method)

    http = httpx.AsyncClient(timeout=30, event_hooks={"request": [watch]})
    over_http = target.startswith("http:")
    transport = (
        streamable_http_client(target, http_client=http)
        if over_http
        else stdio_client(StdioServerParameters(command=target))
    )
    async with (
        http,
        transport as (read, write, *_),
        ClientSession(read, write, elicitation_callback=elicit, sampling_callback=sample) as client,
    ):
        report("revision", (await client.initialize()).protocolVersion)
        if "--task-only" not in sys.argv:
            await calls(client.call_tool)
        tasks = client.experimental
        created = await tasks.call_tool_as_task("confirm_delete", {"filename": "b"})
        report("task", text(await tasks.get_task_result(created.task.taskId, types.CallToolResult)))
        if over_http:
            report("resumption", [text(await client.call_tool("test_reconnection")), *resumed])


anyio.run(main, sys.argv[1])
