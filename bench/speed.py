"""Races from start to exit."""

import os
import statistics
from collections.abc import Iterator

from .launchers import OURS, RANK, floor, has, hosts, lines, program, sh
from .rows import Row
from .timing import Failed, race, started


def start() -> Iterator[Row]:
    for ranks, rounds, rival, goal in ((4, 31, "Hydra", 0.5), (512, 5, "floor", 1.1)):
        yield Row(f"-n {ranks} true", "ms", race(lines(ranks, ["true"]) | floor(ranks, ["true"]), rounds), rival, goal)


def mpi() -> Iterator[Row]:
    for title, library, rival, goal in (("Open MPI 4", "ompi4", "ORTE", 0.35), ("Open MPI 5", "ompi5", "PRRTE", 0.2),
                                        ("MPICH 4", "mpich4", "Hydra", 1.0), ("MPICH 5", "mpich5", "Hydra", 0.33)):
        if has(library):
            hello = [program("mpi_hello", library), "4", "1"]
            yield Row(f"{title} hello, 4 ranks", "ms", race(lines(4, hello, only=(rival,)), 7), rival, goal)
    if has("mpich5"):
        ranks = 3 * len(os.sched_getaffinity(0))
        work = [program("mpi_message_time", "mpich5"), "allreduce", "8", "10"]
        yield Row("MPICH 5 MPI_Allreduce, 3 ranks a processor", "us",
                  message_times(lines(ranks, work, only=("Hydra",)), 1), "Hydra", 0.01)


def message_times(contenders: dict[str, list[str]], rounds: int) -> dict[str, float | None]:
    """The least that mpi_message_time prints, taking turns."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 if os.environ.get("BENCH_QUICK") else rounds):
        for name, argv in contenders.items():
            with started(argv) as job:
                printed = job.communicate()[0].split()
            if job.returncode:
                raise Failed(f"{' '.join(argv)}: status {job.returncode}")
            times[name].append(float(printed[-1]))
    return {name: min(column) for name, column in times.items()}


def messages() -> Iterator[Row]:
    """Tuning must not slow a message."""
    for title, library in (("Open MPI 4", "ompi4"), ("Open MPI 5", "ompi5"), ("MPICH 5", "mpich5")):
        if not has(library):
            continue
        for where, on in (("one host", None), ("two hosts", hosts(2))):
            for size, count in ((8, 2000), (1 << 20, 20)):
                work = [program("mpi_message_time", library), "pingpong", str(size), str(count)]
                both = {"tutti": OURS.argv(2, work, on, ssh=False),
                        "untuned": OURS.argv(2, ["--no-tuning", *work], on, ssh=False)}
                yield Row(f"{title}, {size} bytes there and back, {where}", "us", message_times(both, 7), "untuned", 1.2)


def crash() -> Iterator[Row]:
    work = sh(f"[ {RANK} = 1 ] && kill -SEGV $$; exec sleep 60")
    yield Row("a rank crashes", "ms", race(lines(4, work), 3, status=None), "PRRTE", 0.1)


def output_row(title: str, on: list[str] | None, goal: float) -> Row:
    work, size = [program("lines"), "100", "1000000"], 400_000_000
    fast = race(lines(4, work, on, only=("Hydra",)) | floor(4, work, on), 9, size=size)
    slow = {name: argv for name, argv in lines(4, work, on).items() if name not in fast}
    return Row(title, "ms", fast | race(slow, 1, size=size), "Hydra", goal)


def output() -> Iterator[Row]:
    yield output_row("400 MB of output", None, 0.5)


def remote() -> Iterator[Row]:
    on = hosts(32)
    yield Row("32 hosts over ssh", "ms", race(lines(32, ["true"], on) | floor(32, ["true"], on), 5), "floor", 1.05)
    if has("pmix5"):
        fence = lines(32, [program("pmix_fence", "pmix5")], on, ssh=False, only=("PRRTE",))
        yield Row("key exchange among 32 hosts", "ms", race(fence, 5), "PRRTE", 0.5)
    yield output_row("400 MB of output from 4 hosts", hosts(4), 1.0)


def notice() -> Iterator[Row]:
    argv = OURS.argv(16, ["--recoverable", "--fanout", "2", program("pmix_notice", "pmix4")], hosts(8))
    delays = []
    for _ in range(7):
        with started(argv) as job:
            printed = job.communicate()[0].decode()
        died, heard = ([float(line.split()[1]) for line in printed.splitlines() if line.startswith(word)]
                       for word in ("died", "heard"))
        if len(heard) != 15:
            raise Failed(f"{len(heard)} of 15 survivors heard of the loss")
        delays.append(1000 * (max(heard) - died[0]))
    for title, value in (("median", statistics.median(delays)), ("worst", max(delays))):
        yield Row(f"15 survivors on 8 hosts hear of a dead rank, {title} of 7", "ms", {"tutti": value}, at_most=50)
