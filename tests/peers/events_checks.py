"""The Events extension against an official peer, both ways."""

from pathlib import Path

from harness import Score


def check(programs: Path, score: Score) -> None:
    raise NotImplementedError
