"""Draws the chart for the README."""

from collections.abc import Mapping

from programs import number

# Middle tones and no background, so that it reads on a light page and on a dark one.
INK = "#768390"
COLOURS = {"floor": "#8b949e", "ours": "#2f81f7", "rmcp": "#d9772b"}
LABELS = {"floor": "no logic", "ours": "mcp-rs", "rmcp": "rmcp"}
WIDTH, HEIGHT, BAR = 370, 105, 220


def draw(title: str, cases: Mapping[str, Mapping[str, float]]) -> str:
    """One panel for each case, two abreast, each on its own scale."""
    parts = [f'<title>{title}</title><text y="16" font-size="15" font-weight="600">{title}</text>']
    for index, (case, times) in enumerate(cases.items()):
        left, top = index % 2 * WIDTH, index // 2 * HEIGHT + 48
        parts.append(f'<text x="{left}" y="{top}" font-weight="600">{case}</text>')
        for row, (subject, time) in enumerate(times.items()):
            x, y, length = left + 64, top + 22 * (row + 1), BAR * time / max(times.values())
            bar = f'x="{x}" y="{y - 12}" width="{length:.1f}" height="15"'
            parts += [
                f'<text x="{left}" y="{y}">{LABELS[subject]}</text>',
                f'<rect {bar} rx="2" fill="{COLOURS[subject]}"/>',
                f'<text x="{x + length + 6:.1f}" y="{y}">{number(time)} µs</text>',
            ]
    width, height = 2 * WIDTH, (len(cases) + 1) // 2 * HEIGHT + 24
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
