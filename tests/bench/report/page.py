"""Puts the tables between their marker comments in docs/performance.md, and draws its chart."""

from support.deployment import ROOT

from ..results import Results
from . import chart, tables

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"


def rewrite(results: Results) -> None:
    page = PAGE.read_text()
    sections = tables.sections(results)
    for name in ("release", "peer"):  # These scenarios run only on request, and are only printed.
        del sections[name]
    for name, content in sections.items():
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        if page.count(begin) != 1 or page.count(end) != 1:
            raise ValueError(f"{PAGE} must hold {begin} and {end} once each")
        page = f"{page.partition(begin)[0]}{begin}\n{content}\n{end}{page.partition(end)[2]}"
    PAGE.write_text(page)
    CHART.write_text(chart.draw(results))
