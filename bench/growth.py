"""Memory and CPU time of the launchers' own processes, and how they and the time grow with the job."""

import subprocess
import time
from collections.abc import Callable, Iterator

from .launchers import OURS, ROOT, floor, hosts, lines, program, sh
from .rows import Row
from .timing import Failed, await_lines, race, seconds, started
from .usage import launcher_usage

SLEEPER = sh("echo ready; exec sleep 600")
SETTLE_SECONDS, IDLE_SECONDS = 4, 10
SIMULATED = {
    "head_messages": ("messages at the head", "count"),
    "head_bytes": ("bytes at the head", "bytes"),
    "head_cpu_ms": ("the head's CPU time", "ms"),
    "depth": ("depth of the tree", "links"),
    "modelled_ms": ("modelled start", "ms"),
    "modelled_end_ms": ("modelled end", "ms"),
}


def while_running(contenders: dict[str, list[str]], ranks: int, measure: Callable[[], float]) -> dict[str, float | None]:
    values: dict[str, float | None] = {}
    for name, argv in contenders.items():
        try:
            with started(argv, 60) as process:
                await_lines(process, "ready", ranks)
                time.sleep(1)
                values[name] = measure()
        except Failed:
            if name == "tutti":
                raise
            values[name] = None
        await_quiet()
    return values


def await_quiet() -> None:
    """Daemons may outlive their launcher for a moment, and must not count toward the next one."""
    deadline = time.monotonic() + 15
    while launcher_usage() and time.monotonic() < deadline:
        time.sleep(0.1)


def idle_cpu() -> float:
    time.sleep(SETTLE_SECONDS)  # tutti's links move from ssh to TLS in a job's first three seconds.
    before = sum(process.cpu_ms for process in launcher_usage())
    time.sleep(IDLE_SECONDS)
    return (sum(process.cpu_ms for process in launcher_usage()) - before) / IDLE_SECONDS


def largest(host: str) -> Callable[[], float]:
    return lambda: max(process.peak_mb for process in launcher_usage(host))


def footprint() -> Iterator[Row]:
    on = hosts(4)
    after_fence = sh(f"{program('pmix_fence', 'pmix4')} && echo ready && exec sleep 600")
    yield Row("largest daemon, plain ranks", "MB", while_running(lines(4, SLEEPER, on), 4, largest("n1")), at_most=12)
    yield Row("largest daemon, PMIx ranks", "MB",
              while_running(lines(4, after_fence, on, only=("ORTE", "PRRTE")), 4, largest("n1")), at_most=12)
    yield Row("idle job on 4 hosts, all processes", "CPU ms/s", while_running(lines(4, SLEEPER, on), 4, idle_cpu))


def ranks() -> Iterator[Row]:
    counts = (10, 100, 1000)
    for count in counts:
        contenders = lines(count, ["true"], only=("Hydra",)) | floor(count, ["true"])
        yield Row(f"{count:,} ranks, time", "ms", race(contenders, 5), "Hydra")
    for count in counts:
        memory = while_running(lines(count, SLEEPER, only=("Hydra",)), count, largest("head"))
        yield Row(f"{count:,} ranks, largest process", "MB", memory)


def many_hosts() -> Iterator[Row]:
    counts = (12, 32, 64, 128)
    for count in counts:
        on = hosts(count)
        contenders = lines(count, ["true"], on, only=("Hydra",)) | floor(count, ["true"], on)
        yield Row(f"{count} hosts, time", "ms", race(contenders, 3), "Hydra")
    for count in counts:
        memory = while_running(lines(count, SLEEPER, hosts(count), only=("Hydra",)), count, largest("head"))
        yield Row(f"{count} hosts, the launcher", "MB", memory)
    hello = OURS.argv(128, [program("mpi_hello", "ompi4"), "128", "128"], hosts(128))
    yield Row("128 hosts, Open MPI 4 hello", "ms", {"tutti": 1000 * seconds(hello, timeout=300)})


def simulator() -> Iterator[Row]:
    runs = {}
    for count in (1000, 10000, 100000):
        printed = subprocess.check_output([ROOT / "build/sim", "scale", str(count)], text=True)
        runs[f"{count:,} hosts"] = dict(word.split("=") for word in printed.split() if "=" in word)
    for key, (title, unit) in SIMULATED.items():
        yield Row(f"simulated: {title}", unit, {name: float(figures[key]) for name, figures in runs.items()})
