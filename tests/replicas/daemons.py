"""Programs that listen on loopback, and can be killed and started again."""

import os
import random
import re
import resource
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import Command, started

PATIENCE = 30
# Below the ports that the kernel hands out, so that none is taken while its server is down.
PORTS = iter(random.sample(range(20000, 30000), 10000))


class Fault(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Fault(otherwise)


def eventually(holds: Callable[[], object], seconds: float = PATIENCE) -> bool:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def prepare(*programs: str) -> None:
    os.environ["PATH"] += ":/usr/sbin"
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"this needs {' and '.join(missing)} on PATH")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def free_port() -> int:
    for port in PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise Fault("no port is free")


class Daemon:
    def __init__(self, stack: ExitStack, command: Command, greeting: str) -> None:
        self.stack, self.command, self.greeting = stack, command, greeting
        self.start()

    def start(self) -> None:
        self.process, self.log = self.stack.enter_context(started(self.command))
        eventually(lambda: self.greeting in self.log.read_text() or self.process.poll() is not None)
        said = self.log.read_text()
        require(self.greeting in said, f"{self.command[0]} did not start:\n{said}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Redis(Daemon):
    def __init__(
        self, stack: ExitStack, parent: Path, *options: str, certificates: Path | None = None
    ) -> None:
        self.port = port = free_port()
        folder = parent / f"redis-{port}"
        folder.mkdir()
        self.url, listen = f"redis://127.0.0.1:{port}", ["--port", str(port)]
        self.client = ["redis-cli", "-h", "127.0.0.1", "-p", str(port)]
        if certificates:
            self.url = f"rediss://localhost:{port}"
            listen = ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "yes"]
            self.client.append("--tls")
            for ours, our_file, theirs, their_file in (
                ("--tls-ca-cert-file", "root", "--cacert", "root"),
                ("--tls-cert-file", "server", "--cert", "client"),
                ("--tls-key-file", "server-key", "--key", "client-key"),
            ):
                listen += [ours, f"{certificates}/{our_file}.pem"]
                self.client += [theirs, f"{certificates}/{their_file}.pem"]
        command: Command = ["redis-server", "--bind", "127.0.0.1", "--dir", folder, "--save", ""]
        super().__init__(stack, [*command, *listen, *options], "Ready to accept connections")

    def ask(self, *commands: str) -> str:
        lines = "".join(f"{command}\n" for command in commands)
        return subprocess.check_output(self.client, input=lines, text=True, timeout=PATIENCE)

    def check_keys(self, prefix: str) -> int:
        """Requires that each key has the prefix and expires. Gives their number."""
        keys = self.ask("KEYS *").split()
        strays = [key for key in keys if not key.startswith(prefix)]
        require(not strays, f"{len(strays)} keys lack the prefix {prefix}: {strays[:3]}")
        lives = self.ask(*(f"PTTL {key}" for key in keys)).split()
        lasting = [key for key, life in zip(keys, lives, strict=True) if int(life) == -1]
        require(not lasting, f"{len(lasting)} keys never expire: {lasting[:3]}")
        return len(keys)


def balancer(stack: ExitStack, folder: Path, replicas: Sequence[int]) -> tuple[str, Path]:
    """Starts nginx with nginx.conf, in front of these ports. Gives its URL and its log."""
    ports = [free_port(), *replicas]
    snippet = Path(__file__).with_name("nginx.conf").read_text()
    snippet = re.sub(r":800(\d)\b", lambda found: f":{ports[int(found[1])]}", snippet)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr notice;\n"
        "events { worker_connections 8192; }\n"
        f"http {{ access_log off; {paths}\n{snippet}}}\n"
    )
    # It names its version once it has its sockets.
    nginx = Daemon(stack, ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], ": nginx/")
    return f"http://127.0.0.1:{ports[0]}/mcp", nginx.log
