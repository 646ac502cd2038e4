"""The Skills extension against the TypeScript SDK, both ways and in both eras."""

import re
from pathlib import Path

from harness import TS_CLIENT, Command, Score, run, serving
from judging import judge_client, node_scripts

PACKAGES = (TS_CLIENT, "@modelcontextprotocol/server@2.6.0", "@modelcontextprotocol/node@2.1.2")
# Each revision, with the SDK's name for the negotiation that leads to it.
REVISIONS = {"2025-11-25": "legacy", "2026-07-28": "auto"}

# What their client must report of reference-server.
EXPECTED = {
    "verified": {"refunds": 4, "audit": 1, "greet": 1},
    "link": "Désolé.\n",
    "directory": ["text/markdown", "inode/directory", "image/png", "inode/directory"],
    "unknown": -32602,
}

# Their server's skill. Our client loads it only if both read its front matter alike.
DOCUMENT = """\ufeff---
name: forms
description: >
  Fills in forms:
  all of them.
metadata: {version: "1.10"}
types: [yes, 1.0, 010, 0x1F, 1e3, 1_000, 2025-01-31, ~, 'it''s', "\\u00e9"] # a comment
notes: |-
  One
    two
---
Body
""".replace("\n", "\r\n")
FILES = {
    "SKILL.md": DOCUMENT.encode(),
    "notes/Q&A [é] 100%.md": b"Answers",
    "logo.png": b"\x89PNG\xff\0",
    "sign/SKILL.md": b"---\nname: sign\ndescription: Signs a form\n---\n",
}


def their_client(scripts: Path, programs: Path, score: Score) -> None:
    server: Command = [programs / "reference-server", "--extensions"]
    with serving([*server, "--http", "127.0.0.1:0"]) as url:
        for revision, mode in REVISIONS.items():
            for transport, target in (("stdio", server), ("http", [url])):
                name = f"skills, their client: {transport} {revision}"
                client: Command = ["node", scripts / "skills_client.mjs", mode, *target]
                judge_client(name, client, {"revision": revision, **EXPECTED}, score)


def our_faults(mcpctl: Command, target: Command, saved: Path) -> list[str]:
    """Lists the skills by `skills/list`, and saves one by `skills/get`."""
    succeeded, output = run([*mcpctl, "--json", *target], 60)
    if not succeeded or re.findall(r'"name":"(\w+)"', output) != ["forms", "sign"]:
        return [output]
    uri = "skill://office/forms/SKILL.md"
    succeeded, output = run([*mcpctl, uri, "--save", saved, *target], 60)
    if not succeeded:
        return [output]
    [folder] = saved.glob("*/office/forms")
    paths = (path for path in folder.rglob("*") if path.is_file())
    files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    return [] if files == FILES else [f"it saved {files}"]


def their_server(scripts: Path, programs: Path, score: Score) -> None:
    for name, content in FILES.items():
        path = scripts / "skills/office/forms" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    server: Command = ["node", scripts / "skills_server.mjs", scripts / "skills"]
    with serving([*server, "--http"]) as url:
        targets: dict[str, Command] = {"stdio": ["--", *server], "http": ["--url", url]}
        for revision in REVISIONS:
            mcpctl: Command = [programs / "mcpctl", "skills", "--protocol", revision]
            for transport, target in targets.items():
                faults = our_faults(mcpctl, target, scripts / "saved" / revision / transport)
                score.record(f"skills, our client: {transport} {revision}", faults)


def check(programs: Path, score: Score) -> None:
    with node_scripts("skills", *PACKAGES) as scripts:
        their_client(scripts, programs, score)
        their_server(scripts, programs, score)
