"""The Events extension against the TypeScript SDK, both ways, by poll and by push."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from harness import TS_CLIENT, Command, Score, npm_install, run, serving

HERE = Path(__file__).resolve().parent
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


def their_client(name: str, client: Command, score: Score) -> None:
    succeeded, output = run(client, 60)
    seen = dict(map(json.loads, re.findall(r"^seen (.*)", output, re.MULTILINE)))
    for what, wanted in EXPECTED.items():
        faults = [] if seen.get(what) == wanted else [f"{seen.get(what)!r} is not {wanted!r}"]
        score.record(f"events, their client: {name} {what}", faults)
    if not succeeded:
        score.record(f"events, their client: {name} exit", [output])


def their_server(server: list[str], score: Score) -> None:
    with serving([*server, "--http"]) as url:
        os.environ.update(MCP_PEER_EVENTS=json.dumps(server), MCP_PEER_EVENTS_URL=url)
        cargo = ["cargo", "test", "--workspace", "--test", "events"]
        succeeded, output = run([*cargo, "--", "--ignored", "--color=never"], 900)
    tests = re.findall(r"^test peers::(\S+) \.\.\. (\w+)", output, re.MULTILINE)
    for name, outcome in sorted(tests):
        score.record(f"events, our client: {name}", [] if outcome == "ok" else [outcome])
    if not tests or not succeeded:
        score.record("events, our client", [output])


def check(programs: Path, score: Score) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Node looks for packages only beside and above the script that imports them.
        scripts = Path(folder)
        (scripts / "node_modules").symlink_to(npm_install("events", *PACKAGES))
        for script in ("common.mjs", "events_client.mjs", "events_server.mjs"):
            shutil.copy(HERE / script, scripts)
        client: Command = ["node", scripts / "events_client.mjs"]
        server: Command = [programs / "reference-server", "--extensions"]
        their_client("stdio", [*client, *server], score)
        with serving([*server, "--http", "127.0.0.1:0"]) as url:
            their_client("http", [*client, url], score)
        their_server(["node", str(scripts / "events_server.mjs")], score)
