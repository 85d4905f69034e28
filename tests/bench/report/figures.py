"""Which samples are shown, and against what."""

import dataclasses
import statistics

from ..results import Results

LABELS = {"debezium": "Debezium", "limit": "PostgreSQL alone", "image": "`jsonb` trigger", "small": "a tenth the rows",
          "nothing": "no capture", "scan": "shards, unindexed", "native": "shards, each indexed",
          "released": "the last release", "outdex": "outdex's trigger", "client": "Microsoft's client",
          "central": "a central table", "one": "one worker, one store", "near": "over loopback"}
RATES = ("rows/s", "updates/s", "tps", "entities/s", "sign-ups/s")  # in every other unit, less is better


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:f}".rstrip("0").rstrip(".")


@dataclasses.dataclass(frozen=True)
class Spread:
    median: float
    least: float
    most: float

    def __str__(self) -> str:
        extremes = f" ({number(self.least)}–{number(self.most)})" if self.least != self.most else ""
        return number(self.median) + extremes


def samples(results: Results, scenario: str, contender: str | None, measure: str) -> list[float]:
    return results.get(scenario, {}).get("samples", {}).get(contender, {}).get(measure, [])


def spread(results: Results, scenario: str, contender: str | None, measure: str) -> Spread | None:
    values = samples(results, scenario, contender, measure)
    return Spread(statistics.median(values), min(values), max(values)) if values else None


@dataclasses.dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    scenario: str
    measure: str
    other: str | None = "debezium"
    ours: str = "outdex"
    aim: str = ""

    def spreads(self, results: Results) -> tuple[Spread | None, Spread | None]:
        return (spread(results, self.scenario, self.ours, self.measure),
                spread(results, self.scenario, self.other, self.measure))

    def ratio(self, results: Results) -> float | None:
        """The median of each round's ratio, since the machine's speed may change between rounds."""
        ours, other = (samples(results, self.scenario, side, self.measure) for side in (self.ours, self.other))
        if not ours or not other or min(other) <= 0:
            return None
        return statistics.median(mine / theirs for mine, theirs in zip(ours, other, strict=True))


HEADLINE = (
    Figure("Time added to a one-row `UPDATE`", "µs", "capture", "added", "image", aim="≤ 0.75"),
    Figure("An `INSERT` of 100,000 rows", "ms", "bulk", "milliseconds", "nothing", aim="≤ 1.5"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", aim="≥ 1.1"),
    Figure("Ten hot rows, first write to last entry", "updates/s", "hot", "updates", aim="≥ 1"),
    Figure("Drain inserts", "rows/s", "drain", "inserts", aim="≥ 3"),
    Figure("Drain updates that move the key", "rows/s", "drain", "moves", aim="≥ 2"),
    Figure("100 tables: drain inserts", "rows/s", "tables", "rows", aim="≥ 2"),
    Figure("Commit to queryable, p99", "ms", "latency", "p99", aim="≤ 0.7"),
    Figure("Rebuild by replay, against `CREATE TABLE AS`", "s", "rebuild", "seconds", "limit", "rebuild", "≤ 2"),
    Figure("`apply` of 1,000 tables", "s", "apply", "seconds", "released", aim="≤ 0.33"),
    Figure("Peak memory while draining", "MiB", "drain", "memory", aim="≤ 0.05"),
)

# What a trigger that only inserts a key achieves, with no pipeline behind it.
BOUNDS = (
    Figure("Time added to a one-row `UPDATE`", "µs", "capture", "added", "image", "key", "≤ 0.75"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", ours="key", aim="≥ 1.1"),
    Figure("Ten hot rows", "updates/s", "hot", "updates", ours="key", aim="≥ 1"),
)

SCALING = (
    Figure("2 worker processes", "rows/s", "scaleout", "rows", "one", "2 workers"),
    Figure("4 worker processes", "rows/s", "scaleout", "rows", "one", "4 workers", "≥ 3"),
    Figure("2 stores", "rows/s", "scaleout", "rows", "one", "2 stores"),
    Figure("4 stores", "rows/s", "scaleout", "rows", "one", "4 stores", "≥ 3"),
    Figure("5 ms away: drain inserts", "rows/s", "distant", "inserts", "near", "distant"),
    Figure("5 ms away: drain updates that move the key", "rows/s", "distant", "moves", "near", "distant"),
    Figure("5 ms away: commit to queryable, median", "ms", "distant", "p50", "near", "distant"),
    Figure("5 ms away: commit to queryable, p99", "ms", "distant", "p99", "near", "distant"),
)

FURTHER = (
    Figure("Time added to a one-row `UPDATE` in a transaction of its own", "µs", "capture", "committed", "image"),
    Figure("The same for a one-row `INSERT`", "µs", "capture", "insert", "image"),
    Figure("Drain inserts, against `INSERT … SELECT`", "rows/s", "drain", "inserts", "limit"),
    Figure("Time for each record", "µs", "scale", "microseconds", "small", "large"),
    Figure("Array of ten, one element changed", "rows/s", "array", "rows", "released"),
    Figure("Commit to queryable, median", "ms", "latency", "p50"),
    Figure("No broker: drain inserts", "rows/s", "drain", "inserts", ours="direct"),
    Figure("No broker: drain updates that move the key", "rows/s", "drain", "moves", ours="direct"),
    Figure("No broker: commit to queryable, p99", "ms", "latency", "p99", ours="direct"),
    Figure("No broker: peak memory", "MiB", "drain", "memory", ours="direct"),
    Figure("First backfill", "rows/s", "backfill", "rows"),
    Figure("Ten hot rows, behind after the last write", "ms", "hot", "behind"),
    Figure("Five indexes on one table", "rows/s", "five", "rows"),
    Figure("Drop one of 100 partitions: until the index is exact", "s", "partition", "seconds", "released"),
    Figure("Drop one of 100 partitions: published", "records", "partition", "records", "released"),
    Figure("100 tables: peak memory", "MiB", "tables", "memory"),
    Figure("100 tables: idle CPU of the process and its backends", "% of a core", "tables", "idle_total_cpu"),
    Figure("100 tables: idle CPU of the process", "% of a core", "tables", "idle_cpu"),
    Figure("100 tables: idle CPU of its PostgreSQL backends", "% of a core", "tables", "idle_server_cpu"),
    Figure("1,000 idle tables: CPU of the process and its backends", "% of a core", "thousand", "idle_total_cpu", None),
    Figure("1,000 idle tables: CPU of the process", "% of a core", "thousand", "idle_cpu", None),
    Figure("1,000 idle tables: CPU of its PostgreSQL backends", "% of a core", "thousand", "idle_server_cpu", None),
    Figure("1,000 idle tables: peak memory", "MiB", "thousand", "memory", None),
    Figure("1,000 idle tables: first build", "s", "thousand", "build", None),
    Figure("2,000 tenants: idle CPU of the process and its backends", "% of a core", "tenants", "idle_total_cpu", None),
    Figure("2,000 tenants: `apply`", "s", "tenants", "apply", None),
    Figure("2,000 tenants: first build", "s", "tenants", "build", None),
    Figure("2,000 tenants: a token after a write", "s", "tenants", "write", None),
    Figure("2,000 tenants: a token after one is created", "s", "tenants", "create", None),
    Figure("2,000 tenants: a token after one is dropped", "s", "tenants", "drop", None),
    Figure("A join: entries that follow changes one table away", "rows/s", "joins", "cities", "released"),
    Figure("The same, two tables away", "rows/s", "joins", "regions", "released"),
    Figure("Idle CPU of the process", "% of a core", "idle", "idle_cpu"),
    Figure("Idle CPU of its PostgreSQL backends", "% of a core", "idle", "idle_server_cpu"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", "nothing"),
    Figure("Behind when pgbench ends", "ms", "pgbench", "behind"),
    Figure("A one-row `UPDATE` with no trigger", "µs", "capture", "bare", None),
    Figure("Peak memory of `rebuild`", "MiB", "rebuild", "memory", None, "rebuild"),
    Figure("Peak memory of the daemon during `rebuild`", "MiB", "rebuild", "daemon_memory", None, "rebuild"),
    Figure("Peak memory of `verify`", "MiB", "rebuild", "memory", None, "verify"),
)

WAL = (
    Figure("Drain inserts", "rows/s", "drain", "inserts", ours="wal"),
    Figure("Drain inserts", "rows/s", "drain", "inserts", "outdex", "wal"),
    Figure("Drain updates that move the key", "rows/s", "drain", "moves", ours="wal"),
    Figure("Commit to queryable, p99", "ms", "latency", "p99", ours="wal"),
    Figure("Commit to queryable, median", "ms", "latency", "p50", ours="wal"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", ours="wal", aim="≥ 1.2"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", "outdex", "wal"),
    Figure("Time added to a one-row `UPDATE`", "µs", "capture", "added", ours="wal"),
    Figure("Peak memory while draining", "MiB", "drain", "memory", ours="wal"),
)

EXPORT = (Figure("Into Azurite", "entities/s", "export", "entities", "client", aim="≥ 1"),)

SIGN_UPS = (
    Figure("With a million keys", "sign-ups/s", "signups", "million", "central", aim="≥ 0.8"),
    Figure("With ten million keys", "sign-ups/s", "signups", "ten_million", "central", aim="≥ 0.8"),
)

LOOKUPS = (
    Figure("Lookup by key in SQL", "ms", "lookup", "milliseconds", "scan"),
    Figure("Lookup by key in SQL", "ms", "lookup", "milliseconds", "native"),
    Figure("`outdex get`, with the process's start", "ms", "lookup", "milliseconds", None, "get"),
)

AUDIT = (
    Figure("`verify` of a million rows", "s", "rebuild", "seconds", None, "verify"),
    Figure("CPU time of an audit pass over ten million rows", "s", "audit", "seconds", None, "direct"),
    Figure("The same, spread over the default 24 hours", "% of a core", "audit", "percent", None, "direct", "< 2"),
)

# Scenarios that are shown whole, a contender to a row: measure -> heading.
SHAPE_COLUMNS = {"inserts": "Drain inserts, rows/s", "other_column": "Update of `balance`, µs a row to drain",
                 "bytes": "Bytes an entry", "read_partial": "Read name and email, ms",
                 "read_full": "Read whole rows, ms"}
PEER_COLUMNS = {"inserts": "Drain inserts, rows/s", "loop": "Fixed loop meanwhile, µs", "p50": "Median latency, ms",
                "p99": "p99 latency, ms", "idle_cpu": "Idle CPU, % of a core"}
