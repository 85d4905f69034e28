"""The results as Markdown. What was not measured is left out."""

import collections
from collections.abc import Sequence

from ..results import Results
from . import figures
from .figures import Figure


def sections(results: Results) -> dict[str, str]:
    return {
        "headline": comparison(results, figures.HEADLINE),
        "bounds": comparison(results, figures.BOUNDS, "A trigger that only inserts a key"),
        "scaling": comparison(results, figures.SCALING),
        "further": comparison(results, figures.FURTHER),
        "wal": comparison(results, figures.WAL),
        "export": comparison(results, figures.EXPORT),
        "signups": comparison(results, figures.SIGN_UPS),
        "lookups": comparison(results, figures.LOOKUPS),
        "shapes": grid(results, "shapes", "Shape", figures.SHAPE_COLUMNS),
        "peer": grid(results, "peer", "Settings", figures.PEER_COLUMNS),
        "release": grid(results, "release", "Binary", {"inserts": "Inserts, rows/s", "moves": "Key moves, rows/s"}),
        "audit": comparison(results, figures.AUDIT),
        "conditions": conditions(results),
    }


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells[:len(headings)])} |" for cells in lines)


def comparison(results: Results, shown: Sequence[Figure], ours: str = "outdex") -> str:
    headings = ["Measure", ours, "Against", "Its figure", "Ratio"]
    if any(figure.aim for figure in shown):
        headings.append("Target")
    return markdown(headings, [cells for figure in shown if (cells := row(results, figure))])


def row(results: Results, figure: Figure) -> list[str] | None:
    ours, other = figure.spreads(results)
    if not ours and not (other and figure.other == "debezium" and figure.ours == "outdex"):
        return None
    ratio = ""
    if (paired := figure.ratio(results)) is not None:
        ratio = figures.number(paired)
        lost = paired < 1 if figure.unit in figures.RATES else paired > 1
        if lost and figure.other == "debezium":
            ratio += ", **Debezium wins**"
    return [f"{figure.title}, {figure.unit}", str(ours or ""), figures.LABELS[figure.other] if other else "",
            str(other or ""), ratio, figure.aim]


def grid(results: Results, scenario: str, corner: str, columns: dict[str, str]) -> str:
    contenders = results.get(scenario, {}).get("samples", {})
    return markdown([corner, *columns.values()],
                    [[name, *(str(figures.spread(results, scenario, name, measure) or "") for measure in columns)]
                     for name in contenders])


def conditions(results: Results) -> str:
    groups = collections.defaultdict(list)
    for name, entry in results.items():
        groups[f"{entry['date']}, {entry['machine']}, `--rows {entry['rows']} --runs {entry['runs']}`"].append(name)
    return "\n".join(f"- {text}: {', '.join(names)}." for text, names in groups.items())
