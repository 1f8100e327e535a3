"""Turns the map that Open MPI 5 displays into "hNUMBER FIRST_CPU[-LAST_CPU]" for each rank.

The hosts have two hardware threads on each core.
"""

import re
import sys


def cpus_of(binding: str) -> list[int]:
    cpus: list[int] = []
    for unit, first, last in re.findall(r"\[(core|hwt):L?(\d+)(?:-L?(\d+))?\]", binding):
        width = 2 if unit == "core" else 1
        cpus += range(int(first) * width, (int(last or first) + 1) * width)
    return cpus


def main() -> None:
    ranks: dict[int, str] = {}
    for host, text in enumerate(sys.stdin.read().split("Data for node")[1:]):
        for rank, binding in re.findall(r"Process rank: (\d+) Bound: (.*\S)", text):
            cpus = cpus_of(binding)
            assert cpus == list(range(cpus[0], cpus[-1] + 1)), binding
            ranks[int(rank)] = f"h{host} {cpus[0]}" + (f"-{cpus[-1]}" if len(cpus) > 1 else "")
    for rank in sorted(ranks):
        print(ranks[rank])


main()
