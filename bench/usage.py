"""What the launchers' own processes on the test hosts use."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .launchers import ROOT

NAMES = {"tutti", "orted", "orterun", "prted", "prte", "mpiexec.hydra", "hydra_pmi_proxy"}


@dataclass
class Usage:
    resident_mb: float
    peak_mb: float
    cpu_ms: float
    descriptors: int


def usage(pid: int) -> Usage:
    directory = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (directory / "status").read_text().splitlines())
    resident, peak = (int(status[key].split()[0]) / 1024 for key in ("VmRSS", "VmHWM"))
    nanoseconds = sum(int((task / "schedstat").read_text().split()[0]) for task in (directory / "task").iterdir())
    return Usage(resident, peak, nanoseconds / 1e6, len(os.listdir(directory / "fd")))


def launcher_usage(*host: str) -> list[Usage]:
    """For one host, or for all."""
    found = []
    for line in subprocess.check_output([ROOT / "tests/cluster", "procs", *host], text=True).splitlines():
        pid = int(line.split()[0])
        try:
            if Path(os.readlink(f"/proc/{pid}/exe")).name in NAMES:
                found.append(usage(pid))
        except (FileNotFoundError, ProcessLookupError, KeyError):  # It has ended meanwhile.
            pass
    return found
