"""What a section measures, and how it is printed."""

from dataclasses import dataclass


@dataclass
class Row:
    """One piece of work. A value of None means that the contender failed or hung at it."""

    work: str
    unit: str
    values: dict[str, float | None]
    rival: str = ""  # the goal is for tutti's value divided by this one's; without a rival, for tutti's own
    at_most: float | None = None
    at_least: float | None = None

    def score(self) -> float | None:
        ours, theirs = self.values.get("tutti"), self.values.get(self.rival) if self.rival else 1.0
        return None if ours is None or not theirs else ours / theirs

    def misses(self) -> bool:
        score = self.score()
        if score is None:
            return False
        return (self.at_most is not None and score > self.at_most) or (self.at_least is not None and score < self.at_least)

    def verdict(self) -> str:
        score = self.score()
        parts = [f"{score:.2f} of {self.rival}"] if self.rival and score is not None else []
        if self.at_most is not None:
            parts.append(f"at most {self.at_most:g}")
        if self.at_least is not None:
            parts.append(f"at least {self.at_least:g}")
        return ", ".join(parts) + (": **missed**" if self.misses() else "")


def number(value: float | None) -> str:
    if value is None:
        return "failed"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.{1 if value >= 1 else 2}f}"


def table(rows: list[Row]) -> str:
    """Markdown, padded so that it reads on a terminal too."""
    columns = list(dict.fromkeys(name for row in rows for name in row.values))
    lines = [["Work", "Unit", *columns, "Ratio and goal"]]
    lines += [[row.work, row.unit, *(number(row.values[name]) if name in row.values else "" for name in columns),
               row.verdict()] for row in rows]
    if not any(row.verdict() for row in rows):
        lines = [line[:-1] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
