"""A user who does ordinary things, checks every reply, and repeats nothing."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from caller import (
    ASKS,
    FAILURES,
    MIB,
    TASKS,
    Caller,
    Connection,
    Json,
    Refused,
    Request,
    call,
    legacy,
    messages,
    modern,
    result_of,
)

THINKING = 2
LATE = 10
# A reply that takes longer is a failure.
PATIENCE = 10


@dataclass
class User:
    """One habit's calls. Each request has a new connection, which the server must find room for."""

    caller: Caller
    calls: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)

    def run(self, habit: "Habit", seconds: float) -> "User":
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.calls += 1
            try:
                habit(self)
            except (*FAILURES, LookupError) as failure:
                self.failures[f"{type(failure).__name__}: {failure}"[:300]] += 1
            time.sleep(0.05)
        return self

    @contextmanager
    def timed(self) -> Iterator[Connection]:
        start = time.monotonic()
        with closing(self.caller.connect(PATIENCE)) as connection:
            yield connection
        self.latencies.append(time.monotonic() - start)

    def result(self, request: Request) -> Json:
        with self.timed() as connection:
            return connection.result(request)

    def poll(self, task: str, status: str) -> Json:
        end = time.monotonic() + PATIENCE
        while (state := self.result(modern("tasks/get", TASKS, taskId=task)))["status"] != status:
            if state["status"] in ("failed", "cancelled") or time.monotonic() > end:
                raise Refused(f"the task is {state['status']}: {state.get('statusMessage')}")
            time.sleep(0.1)
        return state

    def echo(self) -> None:
        expect(self.result(call("echo", ASKS, text="hello")), "hello")

    def round(self) -> None:
        params: Json = {"name": "ask_user", "arguments": {"prompt": "Where?"}}
        asked = self.result(modern("tools/call", ASKS, **params))
        time.sleep(THINKING)
        params["inputResponses"] = dict.fromkeys(asked["inputRequests"], accept(answer="Here"))
        params["requestState"] = asked["requestState"]
        expect(self.result(modern("tools/call", ASKS, **params)), "User answered: Here")

    def asking_task(self) -> None:
        task = self.result(call("confirm_delete", TASKS, filename="a"))["taskId"]
        asked = self.poll(task, "input_required")
        time.sleep(THINKING)
        answers = dict.fromkeys(asked["inputRequests"], accept(confirm=True))
        self.result(modern("tasks/update", TASKS, taskId=task, inputResponses=answers))
        expect(self.poll(task, "completed")["result"], "Deleted 'a'")

    def late_result(self) -> None:
        label = "x" * MIB
        task = self.result(call("slow_compute", TASKS, seconds=1, label=label))["taskId"]
        time.sleep(LATE)
        expect(self.poll(task, "completed")["result"], f"Computed {label}")

    def legacy_session(self) -> None:
        with self.timed() as connection:
            session = connection.open_session()
        time.sleep(THINKING)
        params = {"name": "ask_user", "arguments": {"prompt": "Where?"}}
        with closing(self.caller.connect(PATIENCE)) as waiting:
            request = legacy(session, id=1, method="tools/call", params=params)
            stream = messages(waiting.response(request))
            question = next(stream, {})
            if question.get("method") != "elicitation/create":
                raise Refused(question)
            time.sleep(THINKING)
            with self.timed() as connection:
                connection.response(
                    legacy(session, id=question["id"], result=accept(answer="Here"))
                )
                expect(result_of(stream), "User answered: Here")
        with self.timed() as connection:
            connection.response(legacy(session, "DELETE"))


Habit = Callable[[User], None]

HABITS: dict[str, Habit] = {
    "Echo": User.echo,
    "A question in rounds": User.round,
    "A task that asks": User.asking_task,
    "A 1 MiB result, fetched late": User.late_result,
    "A legacy session that asks": User.legacy_session,
}


def accept(**content: object) -> Json:
    return {"action": "accept", "content": content}


def expect(result: Json, text: str) -> None:
    if result["content"][0]["text"] != text:
        raise Refused(f"the result is {result}")


def use(caller: Caller, seconds: float) -> dict[str, User]:
    """Loops over every habit at once."""
    with ThreadPoolExecutor(len(HABITS)) as pool:
        users = pool.map(lambda habit: User(caller).run(habit, seconds), HABITS.values())
        return dict(zip(HABITS, users, strict=True))
