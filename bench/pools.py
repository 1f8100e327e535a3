"""Many jobs on daemons that stay up: rates, and whether memory and descriptors stay flat."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .launchers import OMPI5, TUTTI, has, program, sh
from .rows import Row
from .timing import await_lines, race, seconds, started
from .usage import Usage, launcher_usage

SLOTS = len(os.sched_getaffinity(0))

LIBPMIX_4_KEEPS_MB = 0.0035  # for each rank that has connected, until the job ends


@contextmanager
def pool() -> Iterator[None]:
    seconds([TUTTI, "pool", "start", "bench"])
    try:
        yield
    finally:
        seconds([TUTTI, "pool", "stop", "bench"])


@contextmanager
def prun() -> Iterator[dict[str, list[str]]]:
    if not has("ompi5"):
        yield {}
        return
    with started([f"{OMPI5}/bin/prte", "--report-uri", "uri"], 600) as prte:
        await_lines(prte, "DVM ready", 1)
        yield {"prun": [f"{OMPI5}/bin/prun", "--dvm-uri", "file:uri", "-n", "1", "true"]}


def task_file(count: int) -> str:
    Path("tasks").write_text("true\n" * count)
    return "tasks"


def per_second(count: int, milliseconds: dict[str, float | None]) -> dict[str, float | None]:
    return {name: value and 1000 * count / value for name, value in milliseconds.items()}


def rates() -> Iterator[Row]:
    count = 3000
    contenders = {"tutti": [TUTTI, "batch", task_file(count)], "xargs -P": ["xargs", "-a", "tasks", "-n1", f"-P{SLOTS}", "true"]}
    yield Row("tutti batch", "jobs/s", per_second(count, race(contenders, 3)), "xargs -P", at_least=0.9)

    count = 20
    with pool(), prun() as rival:
        clients = {"tutti": [TUTTI, "run", "--pool", "bench", "-n", "1", "true"]} | rival
        loops = {name: sh(" && ".join([shlex.join(argv)] * count)) for name, argv in clients.items()}
        yield Row("tutti run --pool, one after another", "jobs/s", per_second(count, race(loops, 9)), "prun", at_least=20)


def flatness(work: str, early: list[Usage], late: list[Usage], kept_mb: float = 0) -> Iterator[Row]:
    """`kept_mb` is the growth that a library is known to cause."""
    for unit, field in (("MB", "resident_mb"), ("descriptors", "descriptors")):
        first, last = (sum(getattr(process, field) for process in sample) for sample in (early, late))
        goal = 1.05 + (kept_mb / first if unit == "MB" else 0)
        yield Row(work, unit, {"after a tenth": first, "tutti": last}, "after a tenth", round(goal, 2))


def many_jobs() -> Iterator[Row]:
    count = 2000 if os.environ.get("BENCH_QUICK") else 100_000
    samples = []
    with pool():
        for share in (count // 10, count - count // 10):
            seconds([TUTTI, "batch", "--pool", "bench", task_file(share)], timeout=1200)
            time.sleep(1)
            samples.append(launcher_usage())
    yield from flatness(f"a pool after {count:,} jobs", samples[0], samples[1])


def many_spawns() -> Iterator[Row]:
    count = 20 if os.environ.get("BENCH_QUICK") else 1000
    samples = []
    with started([TUTTI, "-n", "1", program("mpi_spawn_rounds", "ompi4"), str(count // 10), str(count)], 1200) as job:
        for _ in range(2):
            await_lines(job, "resting", 1)
            time.sleep(1)
            samples.append(launcher_usage())
    yield from flatness(f"a job after {count:,} spawns", samples[0], samples[1], count * LIBPMIX_4_KEEPS_MB)
