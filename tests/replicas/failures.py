"""Checks in which a replica or Redis goes away while calls wait for their answers."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import wire
from calls import SHAPES, complete, finish, hold
from daemons import PATIENCE, eventually, require
from fleet import Fleet

CALLS = 90  # of each shape
LEASE = 4
DRAIN = 5
QUICKLY = 3
PAUSE = 18

STOPPED = "the server that ran this has stopped"
SHUT_DOWN = "shut(ting)? down"
SESSION_LOST = "the session has ended"
NO_STORE = "store failed; see reference ([0-9a-f]{16}) in the server's log, or try again later"
NO_REDIS = "Redis cannot be reached"


def a_killed_replica_fails_only_its_own_calls(fleet: Fleet) -> list[str]:
    victim, _, _ = fleet.start_with_store("--lease", str(LEASE))
    loads = hold(fleet, SHAPES, CALLS)
    victim.kill()
    finish(loads, 4 * LEASE)
    faults = []
    for load in loads:
        failure = STOPPED if load.shape.is_stored else SESSION_LOST
        faults += load.faults(failure, on=victim.name, must=True)
    return faults


def a_session_stays_with_its_replica_until_that_dies(fleet: Fleet) -> None:
    victim, _, _ = fleet.start()
    sessions = [wire.open_session(fleet.url) for _ in fleet.replicas]
    require([it[:2] for it in sessions] == ["a.", "b.", "c."], f"the sessions are {sessions}")
    statuses = [wire.ping(fleet.url, session) for session in sessions for _ in range(3)]
    require(set(statuses) == {200}, f"their pings got {statuses}")
    victim.kill()
    statuses = [wire.ping(fleet.url, session) for session in sessions]
    require(statuses == [404, 200, 200], f"without the first replica they got {statuses}")


def a_call_that_may_have_run_is_not_sent_again(fleet: Fleet) -> None:
    replicas = {replica.name: replica for replica in fleet.start()}
    # No response begins for a second, so until then nginx could try another replica.
    params = {"name": "slow_compute", "arguments": {"seconds": 0.9}}
    with ThreadPoolExecutor() as pool:
        call = pool.submit(lambda: wire.modern(fleet.url, "tools/call", **params))
        require(eventually(fleet.homes), "the call did not start")
        replicas[fleet.homes()["0.9"][0]].kill()
        call.result().close()
    require(len(homes := fleet.homes()["0.9"]) == 1, f"it ran on {homes}")


def a_terminated_replica_drains(fleet: Fleet, name: str) -> list[str]:
    # So long that no failure here can come from it.
    replicas = fleet.start_with_store("--lease", str(10 * PATIENCE))
    [leaving] = [replica for replica in replicas if replica.name == name]
    loads = hold(fleet, [shape for shape in SHAPES for _ in range(2)], CALLS // 3)
    prompt, late = loads[::2], loads[1::2]
    leaving.process.terminate()
    time.sleep(1)
    finish(prompt, DRAIN - 1)
    status = leaving.process.wait(DRAIN + QUICKLY)
    require(status == 0, f"its exit status is {status}:\n{leaving.log.read_text()}")
    finish(late, QUICKLY)
    faults = []
    for load in prompt:
        faults += [f"answered in time: {it}" for it in load.faults()]
    for load in late:
        faults += [f"answered late: {it}" for it in load.faults(SHUT_DOWN, on=name, must=True)]
    return faults


def calls_survive_being_answered_while_redis_is_down(fleet: Fleet) -> list[str]:
    fleet.start_with_store("--lease", str(LEASE))
    loads = hold(fleet, SHAPES, CALLS)
    fleet.redis.kill()
    finish(loads, 2)
    fleet.redis.start()
    return complete(loads) + complete(hold(fleet, SHAPES, CALLS // 3))


def calls_survive_a_pause_of_redis(fleet: Fleet) -> list[str]:
    """It is longer than the default lease, and the answers come in the middle of it."""
    fleet.start_with_store()
    loads = hold(fleet, SHAPES, CALLS)
    fleet.redis.process.send_signal(signal.SIGSTOP)
    time.sleep(PAUSE / 2)
    finish(loads, PAUSE / 2)
    fleet.redis.process.send_signal(signal.SIGCONT)
    return complete(loads)


def calls_survive_an_outage(fleet: Fleet, seconds: int) -> list[str]:
    fleet.start_with_store("--lease", str(LEASE))
    loads = hold(fleet, SHAPES, CALLS)
    fleet.redis.kill()
    time.sleep(seconds)
    fleet.redis.start()
    wait_for_the_store(fleet)
    return complete(loads) + complete(hold(fleet, SHAPES, CALLS // 3))


def only_what_needs_redis_fails_without_it(fleet: Fleet) -> None:
    def each_replica_starts_a_task() -> None:
        for _ in fleet.replicas:
            wire.result(fleet.url, "tools/call", name="sleep", arguments={"ms": 0})

    fleet.start_with_store()
    each_replica_starts_a_task()
    fleet.redis.kill()
    for revision in ("2025-11-25", "2026-07-28"):
        start = time.monotonic()
        said = fleet.mcpctl(
            "call", "sleep", "ms=0", "--task", "--protocol", revision, succeeds=False
        )
        took = time.monotonic() - start
        require(took < QUICKLY, f"{revision}: a task took {took:.1f} s to fail")
        references = re.findall(NO_STORE, said)
        require(references != [], f"{revision}: the failure does not name the store:\n{said}")
        log = "".join(replica.log.read_text() for replica in fleet.replicas)
        is_logged = re.search(f"{NO_REDIS}.*{references[0]}", log) is not None
        require(is_logged, f"{revision}: no replica logged the cause of:\n{said}")
        said = fleet.mcpctl("call", "echo", "text=hello", "--protocol", revision)
        require(said == "hello\n", f"{revision}: echo said {said!r}")
    fleet.redis.start()
    wait_for_the_store(fleet)
    each_replica_starts_a_task()


def wait_for_the_store(fleet: Fleet) -> None:
    count = str(len(fleet.replicas))
    are_back = eventually(lambda: count in fleet.redis.ask("PUBSUB NUMSUB mcp:notices:0").split())
    require(are_back, "not every replica has subscribed again")
