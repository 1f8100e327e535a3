"""The races as an SVG bar chart."""

from html import escape

from .rows import Row

WIDTH, LABELS, SCALE, STEP, TOP = 760, 230, 220, 28, 64
LONGEST = 1.6


def bar(row: Row, score: float, y: int) -> str:
    length = SCALE * min(score, LONGEST)
    return (f'<text x="{LABELS - 10}" y="{y + 14}" text-anchor="end">{escape(row.work)}</text>'
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="19" fill="#2f6fb3"/>'
            f'<text x="{LABELS + max(length, SCALE) + 8:.1f}" y="{y + 14}">{score:.2f} of {escape(row.rival)}</text>')


def chart(rows: list[Row]) -> str:
    scored = [(row, score) for row in rows if row.rival and row.unit == "ms" and (score := row.score())]
    bottom = TOP + STEP * len(scored)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 12}" font-family="sans-serif" '
        'font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{WIDTH // 2}" y="24" text-anchor="middle" font-size="15" font-weight="bold">'
        "tutti's time as a share of a rival's (shorter is better)</text>",
        *(bar(row, score, TOP + STEP * index) for index, (row, score) in enumerate(scored)),
        f'<line x1="{LABELS + SCALE}" y1="{TOP - 8}" x2="{LABELS + SCALE}" y2="{bottom}" stroke="#222" stroke-dasharray="4 3"/>',
        f'<text x="{LABELS + SCALE}" y="{TOP - 14}" text-anchor="middle">the rival</text>',
        "</svg>\n"])
