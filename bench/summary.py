"""What --summary costs a job whose ranks keep every core busy and wait for each other after every step."""

import json
import os
import re
import resource
import statistics
from collections.abc import Iterator
from pathlib import Path

from .launchers import OURS, has, program
from .rows import Row
from .timing import ERRORS, seconds

RUN_S = 8


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(ranks: int, work: list[str]) -> tuple[int, float]:
    """The steps that the job has made, and the CPU time of tutti's own processes in percent of its run time."""
    before = children_cpu()
    elapsed = seconds(OURS.argv(ranks, ["--report", "report.json", *work]))
    in_ranks = sum(rank["cpu_seconds"] for rank in json.loads(Path("report.json").read_text())["ranks"])
    return int(re.findall(r"steps (\d+)", ERRORS.read_text())[0]), 100 * (children_cpu() - before - in_ranks) / elapsed


def cost() -> Iterator[Row]:
    """The steps alone cannot show 1% on a noisy machine. tutti's CPU time can, and stands for the delay: at worst, every
    rank waits while any one is sampled."""
    ranks = max(2, len(os.sched_getaffinity(0)))
    rounds = 1 if os.environ.get("BENCH_QUICK") else 5
    for title, library in (("Open MPI 4", "ompi4"), ("MPICH 4", "mpich4")):
        if not has(library):
            continue
        work = [program("mpi_laggard", library), str(ranks), "steps", str(RUN_S)]
        pairs = [(run(ranks, work), run(ranks, ["--summary", *work])) for _ in range(rounds)]
        plain, sampled = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        extra_cpu = statistics.median(cpu - plain_cpu for (_, plain_cpu), (_, cpu) in pairs)
        yield Row(f"{title}, {ranks} ranks: work in {RUN_S} s", "steps", {"tutti": sampled, "plain": plain}, "plain")
        yield Row(f"{title}, {ranks} ranks: CPU time of sampling", "% of run time", {"tutti": extra_cpu}, at_most=1)
