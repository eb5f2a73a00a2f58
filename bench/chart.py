"""`python -m bench.chart` draws the README's chart from the drain's table in the docs."""

from pathlib import Path

from bench.contenders import BARE, KUBE_SCHEDULER, MOORAGE

DOCS = Path(__file__).resolve().parents[1] / "docs"
CHART = DOCS / "drain.svg"

_SERIES = {
    MOORAGE: ("moorage", "#0969da"),
    KUBE_SCHEDULER: ("kube-scheduler", "#d4760a"),
    BARE: ("The API server's limit", "#afb8c1"),
}
_PANELS = (
    ("Bindings a second", "Pods/s", (MOORAGE, KUBE_SCHEDULER, BARE)),
    ("CPU a pod, ms (less is better)", "CPU a pod, ms", (MOORAGE, KUBE_SCHEDULER)),
)
_LEFT, _TOP, _PANEL_WIDTH, _LONGEST_BAR, _BAR, _GROUP = 90, 44, 340, 270, 15, 60

Row = dict[str, str]


def drain_rows(page: str) -> dict[str, dict[str, Row]]:
    """By workload, then contender."""
    [table] = [block for block in page.split("\n\n") if block.startswith("| Workload | Contender")]
    header, _, *lines = ([c.strip() for c in line.split("|")] for line in table.splitlines())
    rows: dict[str, dict[str, Row]] = {}
    for line in lines:
        row = dict(zip(header, line, strict=True))
        rows.setdefault(row["Workload"], {})[row["Contender"]] = row
    return rows


def draw(page: str) -> str:
    rows = drain_rows(page)
    bottom = _TOP + _GROUP * len(rows)
    parts = [_text(16, _TOP + _GROUP * place + 26, name) for place, name in enumerate(rows)]
    for number, (title, column, contenders) in enumerate(_PANELS):
        left = _LEFT + _PANEL_WIDTH * number
        bars = [
            (_TOP + _GROUP * place + _BAR * contenders.index(name), name, row[column])
            for place, group in enumerate(rows.values())
            for name, row in group.items()
            if name in contenders
        ]
        scale = _LONGEST_BAR / max(float(value) for *_, value in bars)
        parts.append(_text(left, 28, f'<tspan font-weight="bold">{title}</tspan>'))
        for top, name, value in bars:
            length = round(float(value) * scale)
            parts += [_bar(left, top, length, name), _text(left + length + 5, top + 11, value)]
    for number, (name, (label, _)) in enumerate(_SERIES.items()):
        left = _LEFT + 140 * number
        parts += [_bar(left, bottom, 13, name), _text(left + 18, bottom + 11, label)]
    size = f'width="{_LEFT + _PANEL_WIDTH * len(_PANELS)}" height="{bottom + 30}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} rx="6" fill="white"/>', *parts, "</svg>\n"])


def _bar(left: int, top: int, length: int, contender: str) -> str:
    colour = _SERIES[contender][1]
    return f'<rect x="{left}" y="{top}" width="{length}" height="{_BAR - 2}" fill="{colour}"/>'


def _text(left: int, baseline: int, markup: str) -> str:
    return f'<text x="{left}" y="{baseline}">{markup}</text>'


if __name__ == "__main__":
    CHART.write_text(draw((DOCS / "performance.md").read_text()))
