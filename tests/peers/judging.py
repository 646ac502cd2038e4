"""Sets up the Node peers, and scores what either side saw of the other."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness import Command, Score, npm_install, run


@contextmanager
def node_scripts(name: str, *packages: str) -> Iterator[Path]:
    """Node looks for packages only beside and above the script that imports them."""
    with tempfile.TemporaryDirectory() as folder:
        scripts = Path(folder)
        (scripts / "node_modules").symlink_to(npm_install(name, *packages))
        for script in Path(__file__).resolve().parent.glob("*.mjs"):
            shutil.copy(script, scripts)
        yield scripts


def judge_client(name: str, client: Command, expected: Mapping[str, object], score: Score) -> None:
    """Runs a peer's client, and compares what it reports."""
    succeeded, output = run(client, 60)
    seen = dict(map(json.loads, re.findall(r"^seen (.*)", output, re.MULTILINE)))
    for check, wanted in expected.items():
        faults = [] if seen.get(check) == wanted else [f"{seen.get(check)!r} is not {wanted!r}"]
        score.record(f"{name} {check}", faults)
    if not succeeded:
        score.record(f"{name} exit", [output])


def judge_tests(name: str, target: str, score: Score) -> None:
    """Runs the ignored tests of `target`, which find a peer's server in the environment."""
    cargo = ["cargo", "test", "--workspace", "--test", target]
    succeeded, output = run([*cargo, "--", "--ignored", "--color=never"], 900)
    tests = re.findall(r"^test (\S+) \.\.\. (\w+)", output, re.MULTILINE)
    panics = dict(re.findall(r"(?ms)^---- (\S+) stdout ----\n(.*?)(?=^----|^failures:)", output))
    for test, outcome in sorted(tests):
        score.record(f"{name}: {test}", [] if outcome == "ok" else [panics.get(test, outcome)])
    if not tests or not (succeeded or panics):
        score.record(name, [output])
