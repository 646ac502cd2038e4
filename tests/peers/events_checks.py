"""The Events extension against the TypeScript SDK, both ways, by poll and by push."""

import json
import os
from pathlib import Path

from harness import TS_CLIENT, Command, Score, serving
from judging import judge_client, judge_tests, node_scripts

PACKAGES = (TS_CLIENT, "@modelcontextprotocol/server@2.6.0", "@modelcontextprotocol/node@2.1.2")

# What the SDK's client must report of reference-server.
IN_EACH_MODE: dict[str, object] = {
    "events": ["héllo", "two"],
    "replay": ["héllo", "two", "three"],
    "gap": 1,
    "refusals": ["forbidden", "invalidParams"],
}
EXPECTED: dict[str, object] = {
    "list": [["message.posted", ["poll", "push"]]],
    **{f"{mode} {name}": seen for mode in ("poll", "push") for name, seen in IN_EACH_MODE.items()},
    "complaints": [],
}


def their_server(server: list[str], score: Score) -> None:
    with serving([*server, "--http"]) as url:
        os.environ.update(MCP_PEER_EVENTS=json.dumps(server), MCP_PEER_EVENTS_URL=url)
        judge_tests("events, our client", "events", score)


def check(programs: Path, score: Score) -> None:
    with node_scripts("events", *PACKAGES) as scripts:
        client: Command = ["node", scripts / "events_client.mjs"]
        server: Command = [programs / "reference-server", "--extensions"]
        judge_client("events, their client: stdio", [*client, *server], EXPECTED, score)
        with serving([*server, "--http", "127.0.0.1:0"]) as url:
            judge_client("events, their client: http", [*client, url], EXPECTED, score)
        their_server(["node", str(scripts / "events_server.mjs")], score)
