"""What `run` and `gate` share: building and running the programs, and printing tables."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or HERE / "target").resolve()
RELEASE = TARGET / "release"

ERAS = {"legacy": "2025-11-25", "modern": "2026-07-28"}

# The arguments of `micro` for each of its benchmarks.
MICRO = {
    "ServerSession, echo": "server --window 64",
    "ServerSession, elicitation": "server --window 64 --tool ask",
    "ClientSession, echo": "client --window 64",
    "ClientSession, elicitation": "client --window 64 --tool ask",
    "Server on a pipe, echo": "pipe --window 64",
    "Server on a pipe, echo one at a time": "pipe",
    "Server on a pipe, elicitation": "pipe --window 64 --tool ask",
    "HttpService, echo": "http",
}


def output(*command: str | Path, seconds: float | None = None) -> str:
    """What a command prints. If it fails, so does this script."""
    environment = {**os.environ, "CARGO_TARGET_DIR": str(TARGET)}
    try:
        return subprocess.check_output(
            command, cwd=HERE, env=environment, text=True, timeout=seconds
        )
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(str(error))


def build(*packages: str) -> None:
    """Builds each by itself, so that their features do not merge."""
    for package in packages:
        output("cargo", "build", "--release", "--package", f"bench-{package}")


def micro(program: str, arguments: str, era: str, calls: int, *wrapper: str | Path) -> Any:
    """The totals of one benchmark in memory."""
    words = [*arguments.split(), "--era", era, "--calls", str(calls)]
    return json.loads(output(*wrapper, RELEASE / program, *words, seconds=300))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table(title: str, columns: Iterable[str], rows: Mapping[str, Sequence[str]]) -> None:
    head = list(columns)
    print(f"\n{title}\n\n| | {' | '.join(head)} |\n|---|{'--:|' * len(head)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
