"""Measures outdex beside Debezium, and beside what PostgreSQL does alone."""

import argparse
import pathlib
import signal
import sys
import time

from . import results, scenarios
from .report import page, tables
from .rig import SIDES, Rig

ROWS, RUNS, FEWEST_ROWS = 500_000, 3, 20_000


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"  {name:10}{scenario.__doc__}\n" for name, scenario in scenarios.ALL.items())
    parser = argparse.ArgumentParser(
        prog="tests/bench/run.sh", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"scenarios:\n{listing}\nA run with the default --rows, {RUNS} or more --runs and no --only is merged "
               "into tests/bench/results.json,\nand rewrites the tables and the chart of docs/performance.md. "
               "Any other run is only printed.")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO",
                        help="default: all but `peer` and `release`")
    parser.add_argument("--runs", type=int, default=RUNS, help="runs of each contender (default: %(default)s)")
    parser.add_argument("--rows", type=int, default=ROWS,
                        help="the backlog in `drain`; other sizes follow it (default: %(default)s)")
    parser.add_argument("--only", choices=SIDES, action="append",
                        help="leave out the other sides; `direct` is outdex with no broker, and `wal` is outdex with "
                             "`capture: wal`. May be repeated")
    parser.add_argument("--results", type=pathlib.Path, metavar="FILE",
                        help="merge the samples into FILE, and leave the docs alone")
    parser.add_argument("--report", action="store_true", help="measure nothing, and report the stored samples")
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        if name not in scenarios.ALL:
            parser.error(f"no scenario is called {name}; choose from {', '.join(scenarios.ALL)}")
    if arguments.runs < 1 or arguments.rows < FEWEST_ROWS:
        parser.error(f"--runs must be at least 1, and --rows at least {FEWEST_ROWS}")
    return arguments


def measure(arguments: argparse.Namespace, file: pathlib.Path | None) -> results.Results:
    measured = {}
    with Rig(arguments.rows, arguments.runs, arguments.only or SIDES) as rig:
        for name in arguments.scenarios or scenarios.DEFAULT:
            print(f"{name}: {scenarios.ALL[name].__doc__}", file=sys.stderr)
            start = time.monotonic()
            measured[name] = results.entry(rig, scenarios.ALL[name](rig))
            print(f"  {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
            if file:  # at once, so that a later failure loses nothing
                results.merge(file, {name: measured[name]})
    return measured


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinds, and so stops the servers
    full = arguments.rows == ROWS and arguments.runs >= RUNS and not arguments.only
    file = arguments.results or (results.PUBLISHED if full or arguments.report else None)
    shown = results.load(file) if arguments.report else measure(arguments, file)
    print("\n\n".join(text for text in tables.sections(shown).values() if text))
    if file == results.PUBLISHED:
        page.rewrite(results.load(file))


if __name__ == "__main__":
    main()
