"""What one host pays for being part of a very large world. See inflate.c."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from .launchers import ROOT, has, program
from .rows import Row
from .timing import await_lines, started
from .usage import usage

EACH = 64
CAP_KB = 2 << 20  # of address space, for each process
FIGURES = {"time": "ms", "the supervisor's CPU time": "ms", "the supervisor's memory": "MB", "rank 0's memory": "MB"}


def children(pid: int) -> list[int]:
    lists = [f"/proc/{pid}/task/{task}/children" for task in os.listdir(f"/proc/{pid}/task")]
    return [int(child) for name in lists for child in Path(name).read_text().split()]


def rank_0_and_supervisor(pid: int) -> tuple[int, int] | None:
    for child in children(pid):
        if b"\0TUTTI_RANK=0\0" in Path(f"/proc/{child}/environ").read_bytes():
            return child, pid
        if found := rank_0_and_supervisor(child):
            return found
    return None


def measure(library: str, hosts: int) -> list[float]:
    """From the launch until the ranks have initialized, fenced, asked about other hosts and fenced again."""
    work = [program("pmix_places", library), str(hosts * EACH), str(EACH), "wait"]
    capped = ["sh", "-c", f'ulimit -v {CAP_KB} && exec env INFLATE_HOSTS={hosts} MALLOC_ARENA_MAX=2 "$@"', "sh"]
    begin = time.perf_counter()
    with started([*capped, str(ROOT / "build/inflated"), "--oversubscribe", "-n", str(EACH), *work], 120) as process:
        await_lines(process, "ready", 1)
        elapsed = time.perf_counter() - begin
        found = rank_0_and_supervisor(process.pid)
        assert found
        rank, supervisor = map(usage, found)
    return [1000 * elapsed, supervisor.cpu_ms, supervisor.peak_mb, rank.peak_mb]


def cost() -> Iterator[Row]:
    """256 hosts make the largest world that is registered in full."""
    for library in filter(has, ("pmix4", "pmix5", "pmix6")):
        runs = {f"{hosts:,} x {EACH}": measure(library, hosts) for hosts in (1, 256, 1000, 10000, 100000)}
        for index, (figure, unit) in enumerate(FIGURES.items()):
            yield Row(f"libpmix {library[-1]}: {figure}", unit, {name: run[index] for name, run in runs.items()})
