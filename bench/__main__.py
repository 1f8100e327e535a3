"""Measures tutti beside other launchers, and prints a Markdown table for each section."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from . import growth, pools, registration, speed, summary, torchrun, waits
from .chart import chart
from .launchers import ENVIRONMENT, OMPI5, ROOT, has
from .rows import Row, table
from .timing import Failed


@dataclass
class Section:
    measure: Callable[[], Iterator[Row]]
    hosts: int | None = None  # how many test hosts it needs beside the head; None: it can do without a cluster
    charted: bool = False
    needs: str = "plain"  # a library of tests/libraries


SECTIONS = {
    "start": Section(speed.start, charted=True),
    "mpi": Section(speed.mpi, charted=True),
    "messages": Section(speed.messages, 2),
    "crash": Section(speed.crash, charted=True),
    "output": Section(speed.output, charted=True),
    "summary": Section(summary.cost),
    "torchrun": Section(torchrun.training, 0, needs="torch"),
    "remote": Section(speed.remote, 32, charted=True),
    "notice": Section(speed.notice, 8),
    "waits": Section(waits.commands, 32),
    "footprint": Section(growth.footprint, 4),
    "ranks": Section(growth.ranks, 0),
    "hosts": Section(growth.many_hosts, 128),
    "simulator": Section(growth.simulator),
    "registration": Section(registration.cost),
    "pool": Section(pools.rates),
    "jobs": Section(pools.many_jobs, 0),
    "spawns": Section(pools.many_spawns, 0),
}


def measure_here(section: Section) -> None:
    os.environ.update(ENVIRONMENT)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:  # Test hosts share /tmp, but not TMPDIR.
        os.chdir(directory)
        os.environ.setdefault("TUTTI_STATE_DIR", directory)
        print(json.dumps([asdict(row) for row in section.measure()]))


def measure_apart(name: str, in_cluster: bool) -> list[Row] | None:
    """A cluster of its own takes with it whatever a rival leaves behind."""
    cluster = [str(ROOT / "tests/cluster"), "with", str(SECTIONS[name].hosts or 0)] if in_cluster else []
    cache = {"TUTTI_TEST_CACHE": str(Path(OMPI5).parent)}  # Test hosts have another HOME.
    child = subprocess.run([*cluster, sys.executable, "-m", "bench", "--here", name], cwd=ROOT, env=os.environ | cache,
                           stdout=subprocess.PIPE, check=False)
    return None if child.returncode else [Row(**fields) for fields in json.loads(child.stdout)]


def report(names: list[str], chart_file: Path) -> int:
    in_cluster = subprocess.call([ROOT / "tests/cluster", "with", "0", "true"], stderr=subprocess.DEVNULL) == 0
    if not has("ompi5"):
        print("PRRTE is absent, and Hydra is Debian's: 'tests/libraries install' fetches the current ones.")
    charted, status = [], 0
    for name in names:
        print(f"\n### {name}\n", flush=True)
        if SECTIONS[name].hosts is not None and not in_cluster:
            print("Skipped: test hosts need root.")
        elif not has(SECTIONS[name].needs):
            print(f"Skipped: 'tests/libraries install' fetches {SECTIONS[name].needs}.")
        elif (rows := measure_apart(name, in_cluster)) is None:
            print("Failed.")
            status = 1
        else:
            print(table(rows), flush=True)
            charted += rows if SECTIONS[name].charted else []
    if charted:
        chart_file.write_text(chart(charted))
        print(f"\nThe chart is in {chart_file}.")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__,
                                     epilog="With BENCH_QUICK=1, each race has one round and long runs are cut short.")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--chart", type=Path, default=ROOT / "build/speed.svg", metavar="FILE")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if not options.here:
        return report(options.sections or list(SECTIONS), options.chart)
    try:
        measure_here(SECTIONS[options.sections[0]])
    except Failed as failure:
        sys.exit(f"bench: {failure}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
