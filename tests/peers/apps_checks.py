"""The Apps extension against an official peer, both ways."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from harness import TS_CLIENT, Command, Score, npm_install, run, serving

HERE = Path(__file__).resolve().parent
PACKAGES = (
    "@modelcontextprotocol/ext-apps@2.2.0",
    TS_CLIENT,
    "@modelcontextprotocol/server@2.6.0",
    "@modelcontextprotocol/node@2.1.2",
    "zod@4.6.7",
)
ERAS = {"legacy": "2025-11-25", "modern": "2026-07-28"}

# What their client must report of reference-server.
SETTINGS = {
    "csp": {
        "connectDomains": ["https://api.example.invalid"],
        "resourceDomains": ["https://*.cdn.example.invalid"],
        "frameDomains": ["https://frames.example.invalid"],
        "baseUriDomains": ["https://base.example.invalid"],
    },
    "permissions": {"camera": {}, "clipboardWrite": {}},
    "domain": "chart.example.invalid",
    "prefersBorder": True,
}
HTML = "<!doctype html><title>Chart</title><p>Größe</p>"
EXPECTED: dict[str, object] = {
    "calls": ["Described", "Drawn", "Refreshed"],
    "visibility": [["refresh_chart"], ["explain_chart"]],
    "page": [True, HTML, SETTINGS, "camera; clipboard-write"],
}


def their_client(script: Path, transport: str, target: Command, score: Score) -> None:
    for era, revision in ERAS.items():
        name = f"apps, their client: {era} {transport}"
        succeeded, output = run(["node", script, era, *target], 60)
        seen = dict(map(json.loads, re.findall(r"^seen (.*)", output, re.MULTILINE)))
        for what, wanted in {"declaration": [revision, {}], **EXPECTED}.items():
            faults = [] if seen.get(what) == wanted else [f"{seen.get(what)!r} is not {wanted!r}"]
            score.record(f"{name} {what}", faults)
        if not succeeded:
            score.record(f"{name} exit", [output])


def their_server(script: Path, score: Score) -> None:
    with serving(["node", script, "--http"]) as url:
        os.environ.update(MCP_PEER_APPS=str(script), MCP_PEER_APPS_URL=url)
        cargo = ["cargo", "test", "--workspace", "--test", "apps"]
        succeeded, output = run([*cargo, "--", "--ignored", "--color=never"], 900)
    tests = re.findall(r"^test peers::(\S+) \.\.\. (\w+)", output, re.MULTILINE)
    for name, outcome in sorted(tests):
        score.record(f"apps, our client: {name}", [] if outcome == "ok" else [outcome])
    if not tests or not succeeded:
        score.record("apps, our client", [output])


def check(programs: Path, score: Score) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Node looks for packages only beside and above the script that imports them.
        scripts = Path(folder)
        (scripts / "node_modules").symlink_to(npm_install("apps", *PACKAGES))
        for script in ("common.mjs", "apps_client.mjs", "apps_server.mjs"):
            shutil.copy(HERE / script, scripts)
        server: Command = [programs / "reference-server", "--extensions"]
        their_client(scripts / "apps_client.mjs", "stdio", server, score)
        with serving([*server, "--http", "127.0.0.1:0"]) as url:
            their_client(scripts / "apps_client.mjs", "http", [url], score)
        their_server(scripts / "apps_server.mjs", score)
