"""PyTorch jobs under tutti as torchrun, and under PyTorch's own."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from .launchers import TUTTI, libraries, sh
from .rows import Row
from .timing import await_lines, started

# In the first try, rank 1 fails after the first step. PyTorch's torchrun keeps its store, with the
# addresses of the failed try, so each try takes a prefix.
SCRIPT = """
import os, time, torch, torch.distributed as dist
restarts = os.environ["TORCHELASTIC_RESTART_COUNT"]
store, rank, size = next(dist.rendezvous("env://"))
dist.init_process_group("gloo", store=dist.PrefixStore(restarts, store), rank=rank, world_size=size)
dist.all_reduce(torch.ones(1))
if rank == 1:
    print("step")
    if restarts == "0":
        os._exit(1)
time.sleep(600)
"""


# The same with ranks that take no time to start, which leaves the launcher's own.
SHELL = '[ $RANK = 0 ] || { echo step; [ $TORCHELASTIC_RESTART_COUNT = 1 ] || exit 1; }; exec sleep 600'

# The PyTorch ranks with no launcher: no try can be faster than starting Python and importing torch.
FLOOR = """
export MASTER_ADDR=localhost MASTER_PORT=29500 WORLD_SIZE=2 OMP_NUM_THREADS=1
trap 'kill $first $second' TERM
for count in 0 1; do
    export TORCHELASTIC_RESTART_COUNT=$count
    RANK=0 python -u steps.py & first=$!
    RANK=1 python -u steps.py & second=$!
    wait $second
    kill $first
    wait
done
"""


def steps(command: list[str]) -> tuple[float, float]:
    """Seconds from the command to the first step, and from the failure after it to the next step."""
    times = [time.perf_counter()]
    with started(command, 120) as job:
        for _ in range(2):
            await_lines(job, "step", 1)
            times.append(time.perf_counter())
    return times[1] - times[0], times[2] - times[1]


def race(work: str, contenders: dict[str, list[str]]) -> Iterator[Row]:
    rounds = [{name: steps(command) for name, command in contenders.items()}
              for _ in range(1 if os.environ.get("BENCH_QUICK") else 5)]
    for index, span in enumerate(("from the command to the first step", "from a failure to the next step")):
        medians: dict[str, float | None] = {name: 1000 * statistics.median(each[name][index] for each in rounds)
                                            for name in contenders}
        yield Row(f"{work}, {span}", "ms", medians, "torchrun", at_most=0.5)


def training() -> Iterator[Row]:
    prefix = libraries("prefix", "torch")
    os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
    Path("steps.py").write_text(SCRIPT)
    Path("torchrun").symlink_to(TUTTI)

    def both(*work: str) -> dict[str, list[str]]:
        return {name: [path, "--standalone", "--nproc-per-node", "2", "--max-restarts", "1", *work]
                for name, path in (("tutti", "./torchrun"), ("torchrun", f"{prefix}/bin/torchrun"))}

    yield from race("2 ranks of PyTorch", both("steps.py") | {"floor": sh(FLOOR)})
    yield from race("2 shells", both("--no-python", *sh(SHELL)))
