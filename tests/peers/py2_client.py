"""A 2026-07-28 client on the 2.x Python SDK. Its argument is a URL, or a server's program."""

import sys

import anyio
from common import report
from mcp import Client, StdioServerParameters
from py_answers import calls, elicit, sample


async def main(target: str) -> None:
    server = target if target.startswith("http:") else StdioServerParameters(command=target)
    async with Client(server, elicitation_callback=elicit, sampling_callback=sample) as client:
        report("revision", client.protocol_version)
        await calls(client.call_tool)


anyio.run(main, sys.argv[1])
