"""What --summary costs a job whose ranks keep every core busy and wait for each other after every step."""

import json
import os
import resource
import statistics
from collections.abc import Iterator
from pathlib import Path

from .launchers import OURS, has, program
from .rows import Row
from .timing import seconds


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(ranks: int, work: list[str]) -> tuple[float, float]:
    """Seconds of run time, and of CPU time in tutti's own processes."""
    before = children_cpu()
    elapsed = seconds(OURS.argv(ranks, ["--report", "report.json", *work]), timeout=120)
    in_ranks = sum(rank["cpu_seconds"] for rank in json.loads(Path("report.json").read_text())["ranks"])
    return elapsed, children_cpu() - before - in_ranks


def cost() -> Iterator[Row]:
    """The run times alone cannot show 1% on a noisy machine. tutti's CPU time can, and bounds the delay: at worst,
    every rank waits while any one is sampled."""
    ranks = max(2, len(os.sched_getaffinity(0)))
    rounds, steps = (1, 10_000) if os.environ.get("BENCH_QUICK") else (7, 30_000)
    for title, library in (("Open MPI 4", "ompi4"), ("MPICH 4", "mpich4")):
        if not has(library):
            continue
        work = [program("mpi_laggard", library), str(ranks), "steps", str(steps)]
        pairs = [(run(ranks, work), run(ranks, ["--summary", *work])) for _ in range(rounds)]
        plain, sampled = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        extra_cpu = statistics.median(100 * (cpu - plain_cpu) / elapsed for (_, plain_cpu), (elapsed, cpu) in pairs)
        yield Row(f"{title}, {ranks} ranks: run time", "ms", {"tutti": 1000 * sampled, "plain": 1000 * plain}, "plain")
        yield Row(f"{title}, {ranks} ranks: CPU time of sampling", "% of run time", {"tutti": extra_cpu}, at_most=1)
