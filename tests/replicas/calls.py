"""Many interactive calls at once, made by load-client, and how they ended."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from daemons import PATIENCE, eventually, require
from fleet import RUNTIMES, Fleet
from harness import Command, started

NUMBERS = itertools.count()


@dataclass(frozen=True)
class Shape:
    name: str
    revision: str
    kind: str
    is_stored: bool = True

    def result(self, argument: str) -> str:
        if self.kind == "task":
            return f"Deleted '{argument}'"
        if self.kind == "interview":
            return ", ".join(f"{argument} question {n}" for n in range(1, 5))
        return f"User answered: Tool wants to ask: {argument}"


TASK = Shape("modern task", "2026-07-28", "task")
MRTR = Shape("modern plain", "2026-07-28", "plain")
# Legacy first, so that no poll of a modern task takes turns from the opening of their sessions.
SHAPES = (
    Shape("legacy plain", "2025-11-25", "plain", is_stored=False),
    Shape("legacy task", "2025-11-25", "task"),
    MRTR,
    TASK,
)


class Load:
    """Calls whose answers are held back until `release`."""

    def __init__(self, fleet: Fleet, shape: Shape, count: int, url: str = "") -> None:
        label = f"load{next(NUMBERS)}-"
        self.fleet, self.shape, self.gate = fleet, shape, fleet.folder / label
        self.arguments = [f"{label}{number}" for number in range(count)]
        command: Command = [fleet.programs / "load-client", url or fleet.url, f"--calls={count}"]
        command = [*command, "--protocol", shape.revision, "--shape", shape.kind, "--label", label]
        command = [*command, "--hold-until", self.gate]
        self.process, self.log = fleet.enter_context(started(command))

    def wait_until_asked(self) -> None:
        # Whatever else it prints first is a failure.
        eventually(lambda: "\n" in self.log.read_text())
        said = self.log.read_text()
        require(said == "all asked\n", f"{self.shape.name}: not all were asked:\n{said[:600]}")

    def release(self) -> None:
        self.gate.touch()

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def outcomes(self) -> dict[str, dict[str, str]]:
        lines = re.findall(r"^\{.*\}$", self.log.read_text(), re.MULTILINE)
        return {outcome["argument"]: outcome for outcome in map(json.loads, lines)}

    def faults(
        self, failure: str = "", on: str = "", must: bool = False, runs: int | None = 1
    ) -> list[str]:
        """Every call needs its result, but those whose home is in `on` may, or `must`, fail with a
        message that matches `failure`."""
        homes, outcomes = self.fleet.homes(), self.outcomes()
        faults: Counter[str] = Counter()
        for argument in self.arguments:
            ran_on, outcome = homes.get(argument, []), outcomes.get(argument)
            is_exposed = any(name in on for name in ran_on)
            if runs and len(ran_on) != runs:
                faults[f"ran {len(ran_on)} times"] += 1
            if not outcome:
                faults["did not end in time"] += 1
            elif outcome.get("text") != self.shape.result(argument):
                # A tool's own failure comes as text.
                message = outcome.get("error") or f"the text {outcome['text']!r}"
                message = re.sub(rf"\b([0-9a-f]{{32}}|{argument})\b", "...", message)
                if not is_exposed:
                    faults[f"should have succeeded, but got: {message}"] += 1
                elif not re.search(failure, message):
                    faults[f"should have said /{failure}/, but got: {message}"] += 1
            elif is_exposed and must:
                faults["succeeded, and should have failed"] += 1
        # A legacy answer that may have arrived is not given again without asking.
        excused = self.fleet.requests_in_doubt() if self.shape.revision != MRTR.revision else 0
        if (repeats := self.log.read_text().count("asked again")) > excused:
            faults["were asked again"] = repeats
        said = [f"{count} of {len(self.arguments)} {fault}" for fault, count in faults.items()]
        used = {name for argument in self.arguments for name in homes.get(argument, [])}
        said += [f"replica {name} ran none" for name in RUNTIMES if name not in used]
        return [f"{self.shape.name}: {fault}" for fault in said]


def hold(fleet: Fleet, shapes: Sequence[Shape], count: int) -> list[Load]:
    """Opens `count` calls of each shape, and returns once all wait for their answers."""
    loads = []
    for shape in shapes:
        loads.append(Load(fleet, shape, count))
        loads[-1].wait_until_asked()
    return loads


def finish(loads: Sequence[Load], seconds: float = PATIENCE) -> None:
    for load in loads:
        load.release()
    eventually(lambda: all(load.has_ended() for load in loads), seconds)


def complete(loads: Sequence[Load], runs: int = 1) -> list[str]:
    finish(loads)
    return [fault for load in loads for fault in load.faults(runs=runs)]
