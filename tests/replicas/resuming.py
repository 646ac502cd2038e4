"""Checks in which tasks go on at another replica than the one that started them."""

from calls import Shape, finish, hold
from daemons import PATIENCE, require
from fleet import RUNTIMES, Fleet

INTERVIEWS = (
    Shape("legacy interview", "2025-11-25", "interview"),
    Shape("modern interview", "2026-07-28", "interview"),
)


def a_rolling_restart_loses_no_resumable_task(fleet: Fleet, shape: Shape) -> list[str]:
    replicas = fleet.start_with_store()
    [load] = hold(fleet, [shape], 1000)
    # From here on, each replica stops amid running steps, open questions and answers on their way.
    load.release()
    for replica in replicas:
        require(not load.has_ended(), f"the tasks ended before {replica.name} could restart")
        replica.process.terminate()
        status = replica.process.wait(PATIENCE)
        require(status == 0, f"its exit status is {status}:\n{replica.log.read_text()}")
        replica.start()
    finish([load], 8 * PATIENCE)
    return load.faults(runs=None) + step_faults(fleet)


def step_faults(fleet: Fleet) -> list[str]:
    """The step that was under way when its replica stopped may run again, but no other."""
    notes = [
        (int(time), label, step, event, name)
        for name in RUNTIMES
        for line in fleet.effects(name)
        if line.startswith("step ")
        for _, step, label, event, time in [line.split()]
    ]
    finished: set[tuple[str, str]] = set()
    homes: dict[str, str] = {}
    handed_over: set[str | None] = set()
    repeats = 0
    for _, label, step, event, name in sorted(notes):
        if event == "began":
            repeats += (label, step) in finished
            continue
        finished.add((label, step))
        # Every run of a handler passes the end of its first step.
        if step == "1":
            handed_over.add(homes.get(label))
            homes[label] = name
    faults = [f"replica {name} handed over no task" for name in RUNTIMES if name not in handed_over]
    return faults + [f"{repeats} finished steps ran again"] * bool(repeats)
