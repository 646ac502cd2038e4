"""Replicas of reference-server behind nginx, with their Redis."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from daemons import PATIENCE, Daemon, Redis, balancer, free_port, require
from harness import Command, run

RUNTIMES = {"a": "tokio", "b": "smol", "c": "tokio"}


class Replica(Daemon):
    def __init__(self, stack: ExitStack, programs: Path, name: str, *options: str | Path) -> None:
        self.name, self.port = name, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        server: Command = [programs / "reference-server", "--http", f"127.0.0.1:{self.port}"]
        server = [*server, "--runtime", RUNTIMES[name], "--replica", name, *options]
        super().__init__(stack, server, "listening on")


class Fleet(ExitStack):
    """Stops all that it has started when its `with` block ends."""

    def __init__(self, programs: Path) -> None:
        super().__init__()
        self.programs = programs
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def start(self, *options: str) -> list[Replica]:
        self.replicas = [
            Replica(self, self.programs, name, "--effects", self.folder / name, *options)
            for name in RUNTIMES
        ]
        ports = [replica.port for replica in self.replicas]
        self.url, self.balancer_log = balancer(self, self.folder, ports)
        return self.replicas

    def start_with_store(self, *options: str) -> list[Replica]:
        self.redis = Redis(self, self.folder, "--appendonly", "yes", "--appendfsync", "always")
        return self.start("--store", self.redis.url, *options)

    def restart_replicas(self) -> None:
        for replica in self.replicas:
            replica.kill()
        for replica in self.replicas:
            replica.start()

    def requests_in_doubt(self) -> int:
        """How many were sent to a replica that then closed the connection without a response."""
        return self.balancer_log.read_text().count("while reading response header from upstream")

    def effects(self, name: str) -> list[str]:
        return (self.folder / name).read_text().splitlines()

    def homes(self) -> dict[str, list[str]]:
        """For each call's one argument, the replica of each start of its handler."""
        homes: dict[str, list[str]] = {}
        for name in RUNTIMES:
            for line in self.effects(name):
                if line.startswith("step "):
                    continue
                for argument in json.loads(line.partition(" ")[2] or "{}").values():
                    homes.setdefault(str(argument), []).append(name)
        return homes

    def mcpctl(self, *arguments: str, succeeds: bool = True) -> str:
        succeeded, said = run([self.programs / "mcpctl", *arguments, "--url", self.url], PATIENCE)
        verdict = "succeeded" if succeeded else "failed"
        require(succeeded == succeeds, f"mcpctl {' '.join(arguments)} {verdict}:\n{said}")
        return said
