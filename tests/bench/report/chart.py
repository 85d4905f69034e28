"""The headline as an SVG: two bars for each measure, on a scale of their own that starts at zero."""

from xml.sax.saxutils import escape

from ..results import Results
from . import figures
from .figures import Figure, Spread

WIDTH, MARGIN, BARS_LEFT, BARS_WIDTH = 720, 16, 140, 480
PANEL_HEIGHT, BAR_HEIGHT = 72, 16
OURS, OTHER, INK = "#1f6feb", "#b6bec8", "#1f2328"


def draw(results: Results) -> str:
    shown = [figure for figure in figures.HEADLINE if all(figure.spreads(results))]
    height = 2 * MARGIN + PANEL_HEIGHT * len(shown) + 12
    note = "Medians; a line spans the least and the most of the runs." if shown else "Not measured yet."
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
             f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}" role="img">',
             "<title>outdex beside Debezium and PostgreSQL alone</title>",
             '<rect width="100%" height="100%" fill="#fff"/>']
    for position, figure in enumerate(shown):
        parts += panel(results, figure, MARGIN + position * PANEL_HEIGHT)
    return "\n".join([*parts, text(MARGIN, height - MARGIN, note), "</svg>\n"])


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(content.replace("`", ""))}</text>'


def panel(results: Results, figure: Figure, top: int) -> list[str]:
    ours, other = figure.spreads(results)
    scale = BARS_WIDTH / max(ours.most, other.most)
    better = "more" if figure.unit in figures.RATES else "less"
    return [text(MARGIN, top + 12, f"{figure.title}, {figure.unit} ({better} is better)", ' font-weight="bold"'),
            *bar("outdex", ours, OURS, scale, top + 20),
            *bar(figures.LABELS[figure.other], other, OTHER, scale, top + 24 + BAR_HEIGHT)]


def bar(label: str, values: Spread, colour: str, scale: float, top: int) -> list[str]:
    least, median, most = (max(0, value) * scale for value in (values.least, values.median, values.most))
    baseline = top + BAR_HEIGHT - 3
    return [text(BARS_LEFT - 8, baseline, label, ' text-anchor="end"'),
            f'<rect x="{BARS_LEFT}" y="{top}" width="{median:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>',
            f'<path d="M{BARS_LEFT + least:.1f} {top + BAR_HEIGHT // 2}H{BARS_LEFT + most:.1f}" stroke="{INK}"/>',
            text(BARS_LEFT + most + 6, baseline, figures.number(values.median))]
