"""Every kind of abuse at once, beside one polite user.

The server is `reference-server --http --users` on loopback, with default settings and 4,096
descriptors. Six abusers share the kinds, so that each kind comes from one principal and from one
anonymous address. They keep to a schedule whatever they are told, and never close what they have
opened. The principals have the polite user's address, as they would behind a proxy.

The bytes offered are those of request bodies, and of results that are asked for and not read. The
polite user runs in a process of its own, so that the abusers' threads add nothing to its latency.
"""

import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polite
from abusers import KINDS, Abuser
from caller import MIB, Caller
from programs import number, table

BUDGET = 256 * MIB
LEAST_OFFERED = 10 * BUDGET
MOST_RESIDENT = 1.5 * BUDGET
DESCRIPTORS = 4096
# A server that fails the test must not take the machine with it.
ADDRESS_SPACE = 4096 * MIB


def measure(program: Path, seconds: float) -> None:
    """Prints the figures, and exits with the reasons if the server has failed."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 3 * DESCRIPTORS:
        sys.exit(f"the abusers need {3 * DESCRIPTORS} descriptors; raise `ulimit -Hn`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with serving(program) as (server, port), ProcessPoolExecutor(1) as apart:
        using = apart.submit(polite.use, Caller(port, "polite"), seconds)
        abusers = abuse(port, seconds)
        users = using.result()
        if server.poll() is not None:
            sys.exit(f"the server ended with status {server.returncode}")
        status = Path(f"/proc/{server.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    faults = [*report_abuse(abusers), *report_memory(peak), *report_use(users)]
    if faults:
        sys.exit("\n".join(["", *faults]))


@contextmanager
def serving(program: Path) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    limits = ["prlimit", f"--as={ADDRESS_SPACE}", f"--nofile={DESCRIPTORS}"]
    with tempfile.NamedTemporaryFile("ab") as log:
        server = subprocess.Popen(
            [*limits, program, "--http", "127.0.0.1:0", "--users"], stderr=log
        )
        try:
            while not (found := re.search(r":(\d+)/mcp\n", said := Path(log.name).read_text())):
                if server.poll() is not None:
                    sys.exit(f"the server did not start:\n{said}")
                time.sleep(0.05)
            yield server, int(found[1])
        finally:
            server.kill()
            server.wait()


def abuse(port: int, seconds: float) -> dict[str, list[Abuser]]:
    abusers = {
        kind: [
            Abuser(Caller(port, principal=f"abuser{n % 3}")),
            Abuser(Caller(port, address=f"127.0.0.{2 + n // 4}")),
        ]
        for n, kind in enumerate(KINDS)
    }
    with ThreadPoolExecutor(2 * len(KINDS)) as pool:
        runs = [
            pool.submit(it.run, *KINDS[kind], seconds) for kind in KINDS for it in abusers[kind]
        ]
    for run in runs:
        run.result()
    return abusers


def report_abuse(abusers: dict[str, list[Abuser]]) -> list[str]:
    everyone = [abuser for pair in abusers.values() for abuser in pair]
    rows = {
        kind: [
            f"{sum(it.attempts for it in group):,}",
            f"{sum(it.refused for it in group):,}",
            number(sum(it.offered() for it in group) / MIB),
        ]
        for kind, group in {**abusers, "All": everyone}.items()
    }
    table("The abuse", ["Attempts", "Seen to fail", "MiB offered"], rows)
    offered = sum(it.offered() for it in everyone)
    return [f"only {offered / BUDGET:.1f} times the budget was offered"] * (offered < LEAST_OFFERED)


def report_memory(peak: int) -> list[str]:
    row = [number(peak / MIB), number(BUDGET / MIB), number(peak / BUDGET)]
    table("The server's memory", ["MiB", "Budget, MiB", "Ratio"], {"Peak resident (VmHWM)": row})
    return [f"memory reached {peak / BUDGET:.2f} times the budget"] * (peak >= MOST_RESIDENT)


def report_use(users: dict[str, polite.User]) -> list[str]:
    rows = {}
    for habit, user in users.items():
        times = sorted(user.latencies) or [0]
        spread = [number(1000 * times[int(at * (len(times) - 1))]) for at in (0.5, 0.99, 1)]
        rows[habit] = [f"{user.calls:,}", f"{user.failures.total():,}", *spread]
    columns = ["Calls", "Failures", "Median", "99%", "Longest"]
    table("The polite user, with the latency of a request in ms", columns, rows)
    return [
        f"{habit}, {count} times: {failure}"
        for habit, user in users.items()
        for failure, count in user.failures.most_common(3)
    ]
