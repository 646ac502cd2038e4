"""The Apps extension against an official peer, both ways."""

import os
from pathlib import Path

from harness import TS_CLIENT, Command, Score, serving
from judging import judge_client, judge_tests, node_scripts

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
        expected = {"declaration": [revision, {}], **EXPECTED}
        judge_client(name, ["node", script, era, *target], expected, score)


def their_server(script: Path, score: Score) -> None:
    with serving(["node", script, "--http"]) as url:
        os.environ.update(MCP_PEER_APPS=str(script), MCP_PEER_APPS_URL=url)
        judge_tests("apps, our client", "apps", score)


def check(programs: Path, score: Score) -> None:
    with node_scripts("apps", *PACKAGES) as scripts:
        server: Command = [programs / "reference-server", "--extensions"]
        their_client(scripts / "apps_client.mjs", "stdio", server, score)
        with serving([*server, "--http", "127.0.0.1:0"]) as url:
            their_client(scripts / "apps_client.mjs", "http", [url], score)
        their_server(scripts / "apps_server.mjs", score)
