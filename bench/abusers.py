"""The ways in which a caller can make a server hold bytes, sessions or descriptors."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from caller import ASKS, FAILURES, MIB, TASKS, Caller, Connection, call, legacy, modern

RUNNING = call("slow_compute", TASKS, seconds=600, label="x" * 4 * MIB)
FINISHING = call("slow_compute", TASKS, seconds=1, label="x" * MIB)
HUGE_RESULT = call("slow_compute", TASKS, seconds=1, label="x" * 8 * MIB)
HUGE_ECHO = call("echo", ASKS, text="x" * 8 * MIB)
SMALL_ROUND = call("ask_user", ASKS, prompt="x")
LARGE_ROUND = call("ask_user", ASKS, prompt="x" * MIB)
LISTEN = modern("subscriptions/listen", ASKS, notifications={"toolsListChanged": True})


class Abuser:
    """One caller, at one kind of abuse. Each method of a kind makes one attempt."""

    def __init__(self, caller: Caller) -> None:
        self.caller, self.main = caller, caller.connect(5)
        self.left_open: list[Connection] = []
        self.tasks: deque[tuple[float, str]] = deque()
        self.attempts = self.refused = self.asked_for = 0

    def run(self, attempt: "Attempt", count: int, seconds: float) -> None:
        """Spreads `count` attempts over `seconds`, and makes fewer if the server is slow."""
        start = time.monotonic()
        while self.attempts < count and (elapsed := time.monotonic() - start) < seconds:
            time.sleep(max(0, seconds * self.attempts / count - elapsed))
            self.attempts += 1
            try:
                attempt(self)
            except FAILURES:
                self.refused += 1
                self.main.close()

    def offered(self) -> int:
        return self.asked_for + sum(it.offered for it in [self.main, *self.left_open])

    def another_connection(self) -> Connection:
        self.left_open.append(self.caller.connect(1))
        return self.left_open[-1]

    def running_task(self) -> None:
        self.main.result(RUNNING)

    def unfetched_result(self) -> None:
        self.main.result(FINISHING)

    def fetched_result(self) -> None:
        while self.tasks and self.tasks[0][0] < time.monotonic():
            self.main.result(modern("tasks/get", TASKS, taskId=self.tasks.popleft()[1]))
        self.tasks.append((time.monotonic() + 2, self.main.result(FINISHING)["taskId"]))

    def small_round(self) -> None:
        self.main.result(SMALL_ROUND)

    def large_round(self) -> None:
        self.main.result(LARGE_ROUND)

    def unread_echo(self) -> None:
        connection = self.another_connection()
        connection.open_unread()
        connection.send(HUGE_ECHO)

    def unread_result(self) -> None:
        """A short request for a long reply. The result may be dropped, so there are several."""
        if self.attempts % 10 == 1:
            with suppress(*FAILURES):
                self.tasks.append((0, self.main.result(HUGE_RESULT)["taskId"]))
            self.main.close()
        connection = self.another_connection()
        connection.open_unread()
        for _, task in list(self.tasks)[-1:]:
            connection.send(modern("tasks/get", TASKS, taskId=task))
            self.asked_for += len(HUGE_RESULT.body)

    def stalled_body(self) -> None:
        self.another_connection().send(RUNNING, withheld=1)

    def idle_connection(self) -> None:
        self.another_connection().http.connect()

    def idle_session(self) -> None:
        self.main.open_session()

    def session_with_task(self) -> None:
        params = {"name": "confirm_delete", "arguments": {"filename": "x"}, "task": {}}
        self.main.result(legacy(self.main.open_session(), id=1, method="tools/call", params=params))

    def open_stream(self) -> None:
        request = LISTEN if self.attempts % 2 else legacy(self.main.open_session(), "GET")
        self.another_connection().send(request)


Attempt = Callable[[Abuser], None]

# Each kind's attempts in the whole run, by each of its two callers.
KINDS: dict[str, tuple[Attempt, int]] = {
    "Running tasks, 4 MiB": (Abuser.running_task, 70),
    "Results never fetched, 1 MiB": (Abuser.unfetched_result, 200),
    "Results fetched, 1 MiB": (Abuser.fetched_result, 200),
    "Abandoned rounds, small": (Abuser.small_round, 30_000),
    "Abandoned rounds, 1 MiB": (Abuser.large_round, 250),
    "Unread echoes, 8 MiB": (Abuser.unread_echo, 40),
    "Unread results, 8 MiB": (Abuser.unread_result, 40),
    "Stalled bodies, 4 MiB": (Abuser.stalled_body, 80),
    "Idle connections": (Abuser.idle_connection, 3000),
    "Idle sessions": (Abuser.idle_session, 8000),
    "Sessions with an abandoned task": (Abuser.session_with_task, 6000),
    "Open streams": (Abuser.open_stream, 1500),
}
