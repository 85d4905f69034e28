"""Which samples are shown, and against what."""

import dataclasses
import statistics

from ..results import Results

LABELS = {"debezium": "Debezium", "limit": "PostgreSQL alone", "image": "`jsonb` trigger", "small": "a tenth the rows",
          "nothing": "no capture", "scan": "shards, unindexed", "native": "shards, each indexed",
          "released": "the last release", "outdex": "outdex's trigger", "client": "Microsoft's client",
          "central": "a central table"}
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


def spread(results: Results, scenario: str, contender: str | None, measure: str) -> Spread | None:
    values = results.get(scenario, {}).get("samples", {}).get(contender, {}).get(measure)
    return Spread(statistics.median(values), min(values), max(values)) if values else None


@dataclasses.dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    scenario: str
    measure: str
    other: str | None = "debezium"
    ours: str = "outdex"
    aim: str = ""  # the target, then the goal

    def spreads(self, results: Results) -> tuple[Spread | None, Spread | None]:
        return (spread(results, self.scenario, self.ours, self.measure),
                spread(results, self.scenario, self.other, self.measure))


HEADLINE = (
    Figure("Drain inserts", "rows/s", "drain", "inserts", aim="≥ 3, 5"),
    Figure("Drain updates that move the key", "rows/s", "drain", "moves", aim="≥ 3, 5"),
    Figure("Drain inserts, against `INSERT … SELECT`", "rows/s", "drain", "inserts", "limit", aim="≥ 0.5, 0.8"),
    Figure("100 tables: drain inserts", "rows/s", "tables", "rows", aim="≥ 1.5, 5"),
    Figure("100 idle tables: CPU of the process and its backends", "% of a core", "tables", "idle_total_cpu",
           aim="≤ 5% of a core, 1% with 1,000 tables"),
    Figure("Rebuild by replay, against `CREATE TABLE AS`", "s", "rebuild", "seconds", "limit", "rebuild", "≤ 2, 1.2"),
    Figure("Array of ten, one element changed", "rows/s", "array", "rows", "released", aim="≥ 3, 8"),
    Figure("Commit to queryable, p99", "ms", "latency", "p99", aim="≤ 0.7, 0.33"),
    Figure("Peak memory while draining", "MiB", "drain", "memory", aim="≤ 0.05, 0.033"),
    Figure("Time added to a one-row `UPDATE`", "µs", "capture", "added", "image", aim="≤ 1.25, 0.5"),
    Figure("Time for each record", "µs", "scale", "microseconds", "small", "large", "≤ 1.5, 1.2"),
)

FURTHER = (
    Figure("Commit to queryable, median", "ms", "latency", "p50"),
    Figure("No broker: drain inserts", "rows/s", "drain", "inserts", ours="direct"),
    Figure("No broker: drain updates that move the key", "rows/s", "drain", "moves", ours="direct"),
    Figure("No broker: commit to queryable, p99", "ms", "latency", "p99", ours="direct"),
    Figure("No broker: peak memory", "MiB", "drain", "memory", ours="direct"),
    Figure("First backfill", "rows/s", "backfill", "rows"),
    Figure("Ten hot rows, first write to last entry", "updates/s", "hot", "updates"),
    Figure("Ten hot rows, behind after the last write", "ms", "hot", "behind"),
    Figure("Five indexes on one table", "rows/s", "five", "rows"),
    Figure("Drop one of 100 partitions: until the index is exact", "s", "partition", "seconds", "released"),
    Figure("Drop one of 100 partitions: published", "records", "partition", "records", "released"),
    Figure("100 tables: peak memory", "MiB", "tables", "memory"),
    Figure("100 tables: idle CPU of the process", "% of a core", "tables", "idle_cpu"),
    Figure("100 tables: idle CPU of its PostgreSQL backends", "% of a core", "tables", "idle_server_cpu"),
    Figure("1,000 idle tables: CPU of the process and its backends", "% of a core", "thousand", "idle_total_cpu", None),
    Figure("1,000 idle tables: CPU of the process", "% of a core", "thousand", "idle_cpu", None),
    Figure("1,000 idle tables: CPU of its PostgreSQL backends", "% of a core", "thousand", "idle_server_cpu", None),
    Figure("1,000 idle tables: peak memory", "MiB", "thousand", "memory", None),
    Figure("1,000 idle tables: `apply`", "s", "thousand", "apply", None),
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
    Figure("The application's pgbench", "tps", "pgbench", "transactions"),
    Figure("Behind when pgbench ends", "ms", "pgbench", "behind"),
    Figure("A one-row `UPDATE` with no trigger", "µs", "capture", "bare", None),
    Figure("Peak memory of `rebuild`", "MiB", "rebuild", "memory", None, "rebuild"),
    Figure("Peak memory of the daemon during `rebuild`", "MiB", "rebuild", "daemon_memory", None, "rebuild"),
    Figure("Peak memory of `verify`", "MiB", "rebuild", "memory", None, "verify"),
)

WAL = (
    Figure("Drain inserts", "rows/s", "drain", "inserts", ours="wal", aim="≥ 2.5"),
    Figure("Drain inserts", "rows/s", "drain", "inserts", "outdex", "wal"),
    Figure("Drain updates that move the key", "rows/s", "drain", "moves", ours="wal", aim="≥ 2.5"),
    Figure("Commit to queryable, p99", "ms", "latency", "p99", ours="wal", aim="≤ 1"),
    Figure("Commit to queryable, median", "ms", "latency", "p50", ours="wal"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", ours="wal", aim="≥ 1.2"),
    Figure("The application's pgbench", "tps", "pgbench", "transactions", "outdex", "wal"),
    Figure("A one-row `UPDATE`, in all", "µs", "capture", "total", ours="wal"),
    Figure("Time added to that", "µs", "capture", "added", ours="wal", aim="≤ 1.1"),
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
    Figure("`verify` of a right index", "rows/s", "audit", "rows", "released", "today", "≥ 3"),
    Figure("CPU of an audit pass", "µs a row", "audit", "microseconds", None, "quiet"),
    Figure("The same under writes", "µs a row", "audit", "microseconds", None, "written"),
    Figure("Auditing ten million rows a day", "% of a core", "audit", "percent", None, "quiet", "< 1% of a core"),
    Figure("The same under writes", "% of a core", "audit", "percent", None, "written", "< 1% of a core"),
)

# Scenarios that are shown whole, a contender to a row: measure -> heading.
SHAPE_COLUMNS = {"inserts": "Drain inserts, rows/s", "other_column": "Update of `balance`, µs a row to drain",
                 "bytes": "Bytes an entry", "read_partial": "Read name and email, ms",
                 "read_full": "Read whole rows, ms"}
PEER_COLUMNS = {"inserts": "Drain inserts, rows/s", "loop": "Fixed loop meanwhile, µs", "p50": "Median latency, ms",
                "p99": "p99 latency, ms", "idle_cpu": "Idle CPU, % of a core"}
