"""Running commands against the clock."""

import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TIMEOUT_S = 30
ERRORS = Path("errors")  # of the command that was started last


class Failed(Exception):
    """A command hung, gave the wrong status or lost output."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}\n{ERRORS.read_text(errors='replace')[-2000:]}")


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def started(argv: list[str], timeout: float = TIMEOUT_S) -> Iterator["subprocess.Popen[bytes]"]:
    """A command with its output on a pipe. It is killed after `timeout` seconds, and ended with the block."""
    with ERRORS.open("wb") as errors, subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                                       stderr=errors, bufsize=0, start_new_session=True) as process:
        watchdog = threading.Timer(timeout, kill_group, [process])
        watchdog.start()
        try:
            yield process
        finally:
            process.terminate()
            process.wait()
            watchdog.cancel()


def seconds(argv: list[str], status: int | None = 0, size: int | None = None, timeout: float = TIMEOUT_S) -> float:
    """From start until exit and end of output. A status of None stands for any failure."""
    block, got = bytearray(1 << 20), 0
    begin = time.perf_counter()
    with started(argv, timeout) as process:
        assert process.stdout
        while count := os.readv(process.stdout.fileno(), [block]):
            got += count
        ended = process.wait()
        elapsed = time.perf_counter() - begin
    right_status = ended not in (0, -signal.SIGKILL) if status is None else ended == status
    if not right_status or size not in (None, got):
        raise Failed(f"{' '.join(argv)[:200]}: status {ended} and {got} bytes of output")
    return elapsed


def race(contenders: dict[str, list[str]], rounds: int, status: int | None = 0,
         size: int | None = None) -> dict[str, float | None]:
    """Median milliseconds, taking turns. A rival may fail twice and still count; tutti may not fail."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    failures = dict.fromkeys(contenders, 0)
    for _ in range(1 if os.environ.get("BENCH_QUICK") else rounds):
        for name, argv in contenders.items():
            while failures[name] < 3:
                try:
                    times[name].append(seconds(argv, status, size))
                    break
                except Failed:
                    if name == "tutti":
                        raise
                    failures[name] += 1
    return {name: 1000 * statistics.median(column) if column else None for name, column in times.items()}


def await_lines(process: "subprocess.Popen[bytes]", text: str, count: int) -> None:
    assert process.stdout
    while count:
        line = process.stdout.readline()
        if not line:
            raise Failed(f"{process.args!r:.200} ended before it printed '{text}'")
        count -= text.encode() in line
