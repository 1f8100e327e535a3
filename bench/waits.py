"""The other commands that users wait for, on small and large jobs, each beside the least that its work could take."""

import os
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .launchers import OURS, ROOT, TUTTI, floor, hosts, lines, program, sh
from .rows import Row
from .timing import Failed, await_lines, race, seconds, started

CLUSTER = str(ROOT / "tests/cluster")
SLEEPER = sh("echo ready; exec sleep 600")
JOBS = (("4 ranks", 4, None), ("1,000 ranks", 1000, None), ("32 hosts", 32, hosts(32)))
ROUNDS = 1 if os.environ.get("BENCH_QUICK") else 3
HOST_TIMEOUT_S = 2


def tutti(*words: str) -> list[str]:
    return [TUTTI, *words]


def ms(times: list[float]) -> float:
    return 1000 * statistics.median(times)


def beside(work: str, ours: float | None, least: float | None, what: str) -> Row:
    return Row(f"{work} (floor: {what})", "ms", {"tutti": ours, "floor": least}, "floor")


def versus(work: str, ours: list[str], least: list[str], what: str) -> Row:
    times = race({"tutti": ours, "floor": least}, ROUNDS)
    return beside(work, times["tutti"], times["floor"], what)


def until_ready(process: "subprocess.Popen[bytes]", ranks: int, cause: Callable[[], object]) -> float:
    begin = time.perf_counter()
    cause()
    await_lines(process, "ready", ranks)
    return time.perf_counter() - begin


def until_all_run(argv: list[str], ranks: int) -> float:
    begin = time.perf_counter()
    with started(argv) as process:
        await_lines(process, "ready", ranks)
        return time.perf_counter() - begin


def until_ended(process: "subprocess.Popen[bytes]", cause: Callable[[], object]) -> float:
    begin = time.perf_counter()
    cause()
    process.wait()
    return time.perf_counter() - begin


@contextmanager
def detached(*words: str) -> Iterator[str]:
    with started(tutti("--detach", *words)) as command:
        job = command.communicate()[0].decode().strip()
    if command.returncode:
        raise Failed(f"--detach: status {command.returncode}")
    try:
        yield job
    except BaseException:
        subprocess.call(tutti("kill", job))
        raise


def attached_life(words: list[str], ranks: int) -> dict[str, float]:
    """Rank 0 fails at SIGUSR1, and has left its pid in a file."""
    work = sh('[ $TUTTI_RANK = 0 ] && echo $$ >pid; echo ready; exec sleep 600')
    begin = time.perf_counter()
    with started(tutti("--name", "attached", "--restarts", "1", *words, *work)) as job:
        await_lines(job, "ready", ranks)
        return {"launch": time.perf_counter() - begin,
                "failure": until_ready(job, ranks, lambda: os.kill(int(Path("pid").read_text()), 9)),
                "restart": until_ready(job, ranks, lambda: seconds(tutti("restart", "attached"))),
                "end": until_ended(job, job.terminate)}


def detached_life(words: list[str], ranks: int, login: list[str]) -> dict[str, float]:
    begin = time.perf_counter()
    with detached(*words, *SLEEPER) as job:
        times = {"detach": time.perf_counter() - begin}
        times["attach"] = until_all_run(tutti("attach", job), ranks)
        times["ps"] = seconds(tutti("ps", job))
        times["stacks"] = seconds(tutti("ps", "--stacks", job))
        times["procps"] = seconds([*login, "ps", "-e"])
        with started(tutti("wait", job)) as waiter:
            time.sleep(0.5)  # It looks less often the longer it waits.
            times["kill"] = until_ended(waiter, lambda: seconds(tutti("kill", job)))
    times["wait"] = seconds(tutti("wait", job), status=None)
    times["version"] = seconds(tutti("--version"))
    return times


def lives() -> Iterator[Row]:
    for size, ranks, on in JOBS:
        words = OURS.argv(ranks, [], on)[1:]
        runs = [attached_life(words, ranks) | detached_life(words, ranks, ["ssh", on[0]] if on else []) for _ in range(ROUNDS)]
        for work, ours, least, what in (("--detach", "detach", "launch", "an attached start"),
                                        ("attach", "attach", "version", "--version"),
                                        ("ps", "ps", "procps", "ps -e on the head's host"),
                                        ("ps --stacks", "stacks", "launch", "an attached start"),
                                        ("restart", "restart", "launch", "an attached start"),
                                        ("restart after a failure", "failure", "launch", "an attached start"),
                                        ("kill, until wait returns", "kill", "end", "SIGTERM to the launcher"),
                                        ("wait for an ended job", "wait", "version", "--version")):
            yield beside(f"{work}, {size}", ms([run[ours] for run in runs]), ms([run[least] for run in runs]), what)


def follow(*words: str) -> list[str]:
    return sh(f"{shlex.quote(TUTTI)} logs --follow $({shlex.join(tutti('--detach', *words))})")


def logs() -> Iterator[Row]:
    for size, count in (("400 bytes", 1), ("1 GB", 2_500_000)):
        work = ["-n", "4", program("lines"), "100", str(count)]
        yield beside(f"--detach and logs --follow, {size}", 1000 * seconds(follow("--name", "logged", *work), size=400 * count),
                     1000 * seconds(sh(f"{shlex.join(tutti(*work))} | tee copy && sync copy")), "a job into tee, and sync")
        for words in ("logs", "logs --rank 2"):
            yield versus(f"{words}, {size}", tutti(*words.split(), "logged"), ["cat", "copy"], "cat")
        os.remove("copy")
        shutil.rmtree("logs")


def line_delay(argv: list[str]) -> float:
    """Of a line that a job prints after some silence."""
    os.mkfifo("words")
    words = os.open("words", os.O_RDWR)
    with started(argv) as viewer:
        times = []
        for _ in range(16):
            time.sleep(0.123)
            times.append(until_ready(viewer, 1, lambda: os.write(words, b"ready\n")))
        until_ended(viewer, lambda: os.close(words))
    os.remove("words")
    return ms(times)


def following() -> Iterator[Row]:
    work = ["-n", "1", "cat", "words"]
    yield beside("a line through logs --follow", line_delay(follow(*work)), line_delay(tutti(*work)), "an attached job")


def history() -> Iterator[Row]:
    with detached("-n", "1", "true") as job:
        seconds(tutti("wait", job))
    for number in range(2000):
        os.mkdir(f"logs/{number:08x}")
        for name in ("job.json", "report.json", "head"):
            Path(f"logs/{number:08x}/{name}").write_text(Path(f"logs/{job}/{name}").read_text().replace(job, f"{number:08x}"))
    yield versus("ps --all, 2,000 logs", tutti("ps", "--all"), sh("cat logs/*/*.json"), "cat")
    yield versus("wait, 2,000 logs", tutti("wait", job), tutti("--version"), "--version")
    shutil.rmtree("logs")


def joined(count: int) -> tuple[float, float]:
    """Seconds from the commands until all ranks run, and from the ranks' end until all commands have returned."""
    os.mkfifo("gate")
    gate = os.open("gate", os.O_RDWR)
    command = tutti("--join", "n1:29400", "--nnodes", str(count), "--ppn", "1", *sh("echo ready; read line <gate"))
    begin = time.perf_counter()
    with started(on_each(count, command)) as commands:
        await_lines(commands, "ready", count)
        times = time.perf_counter() - begin, until_ended(commands, lambda: os.write(gate, b"\n" * count))
    os.close(gate)
    os.remove("gate")
    return times


def on_each(count: int, command: list[str]) -> list[str]:
    return sh(f"for host in {' '.join(hosts(count))}; do {shlex.quote(CLUSTER)} exec $host {shlex.join(command)} & done; wait")


def join() -> Iterator[Row]:
    for count in (2, 32):
        starts, ends = zip(*(joined(count) for _ in range(ROUNDS)))
        alone = ms([seconds(on_each(count, tutti("-n", "1", "true"))) for _ in range(ROUNDS)])
        yield beside(f"--join until all ranks run, {count} hosts", ms(list(starts)), alone, "a job on each host")
        yield beside(f"--join from the ranks' end, {count} hosts", ms(list(ends)), alone, "a job on each host")


def spawn() -> Iterator[Row]:
    loop = program("mpi_spawn_loop", "ompi4")
    yield Row("5 spawns under Open MPI 4", "ms", race(lines(1, [loop, "5"], only=("ORTE",)), 1), "ORTE")


def preload() -> Iterator[Row]:
    Path("large").write_bytes(os.urandom(1 << 20) * 100)
    Path("medium").write_bytes(os.urandom(1 << 20) * 10)
    os.mkdir("small")
    for number in range(2000):
        Path(f"small/{number}").write_bytes(os.urandom(4096))
    for size, name, count in (("100 MB", "large", 2), ("10 MB", "medium", 32), ("2,000 files", "small", 2)):
        unpack = "'d=$(mktemp -d) && tar -xC $d && rm -r $d'"
        copy = sh(f"for host in {' '.join(hosts(count))}; do tar -c {name} | ssh $host {unpack} & done; wait")
        yield versus(f"--preload-files, {size} to {count} hosts",
                     OURS.argv(count, ["--preload-files", name, "true"], hosts(count)), copy, "tar through ssh")


def doctor() -> Iterator[Row]:
    yield versus("doctor, this host", tutti("doctor"), tutti("-n", "1", "true"), "a job")
    yield versus("doctor, 32 hosts", tutti("doctor", "-H", ",".join(hosts(32))), floor(32, ["true"], hosts(32))["floor"], "ssh")


def maps() -> Iterator[Row]:
    for count in (10, 100_000):
        Path("hostfile").write_text("".join(f"node{number} slots=64\n" for number in range(count)))
        yield versus(f"map, {count:,} hosts of 64 ranks", tutti("map", "-f", "hostfile", "true"), ["seq", str(64 * count)],
                     "seq of the ranks")


def take_over() -> Iterator[Row]:
    """It costs the cluster a host."""
    words = f"--restarts 1 --spares 1 --host-timeout {HOST_TIMEOUT_S}s -n 3 -H n1:1,n2:1,n3:1,n4:1".split()
    with detached(*words, *SLEEPER) as job, started(tutti("logs", "--follow", job)) as viewer:
        await_lines(viewer, "ready", 3)
        taken = until_ready(viewer, 3, lambda: seconds([CLUSTER, "crash", "n1"]))
        until_ended(viewer, lambda: seconds(tutti("kill", job)))
    yield beside("take-over, 4 hosts", 1000 * taken, 2000 * HOST_TIMEOUT_S, "two host time-outs")


def commands() -> Iterator[Row]:
    os.environ["TUTTI_LOG_DIR"] = os.path.abspath("logs")
    for part in (lives, following, logs, history, join, spawn, preload, doctor, maps, take_over):
        yield from part()
