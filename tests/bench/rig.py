"""The servers that all sides share, and the alternation of runs."""

import contextlib
import functools
import pathlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

from support.deployment import BINARY
from support.kafka import Broker
from support.postgres import ADMIN, Database, Postgres
from support.waiting import until

from . import meters
from .debezium.connect import Connect
from .debezium.pipeline import Debezium
from .debezium.settings import Tuning
from .outdex import Outdex, last_release
from .pipeline import Pipeline, Setup
from .workload import Customers, Index

OUTDEX, DIRECT, WAL, DEBEZIUM = SIDES = ("outdex", "direct", "wal", "debezium")
POSTGRES_SETTINGS = {
    "fsync": "on", "synchronous_commit": "on", "wal_level": "logical", "shared_buffers": "1GB",
    "max_wal_size": "8GB", "max_slot_wal_keep_size": "20GB", "checkpoint_timeout": "30min",
    "logical_decoding_work_mem": "512MB",  # so that Debezium's backlog is not spilled to disk
}
# Rows of each untimed run, which inserts and then updates them. On two cores Connect's compiler is busy, and its rate
# climbs, for some 1,500,000 records. The broker is a JVM too.
WARM_UPS = {OUTDEX: (100_000,) * 6, WAL: (100_000,) * 6, DEBEZIUM: (250_000,) * 4}

Measures = dict[str, float]
Samples = dict[str, dict[str, list[float]]]  # contender -> measure -> one value for each run


class FastBroker(Broker):
    java_options = ""  # as users run it, with the optimizing compiler


class Rig(contextlib.ExitStack):
    """Starts each server when it is first needed."""

    def __init__(self, rows: int, runs: int, sides: Sequence[str]) -> None:
        super().__init__()
        self.rows, self.runs, self.sides = rows, runs, sides
        self.workers: dict[str, Connect] = {}  # by collector
        self.warm: set[tuple[str, str, str]] = set()
        self.daemon_port: int | None = None  # where outdex is to reach PostgreSQL, if not at the server's own port

    @functools.cached_property
    def postgres(self) -> Postgres:
        return self.enter_context(contextlib.closing(Postgres(**POSTGRES_SETTINGS)))

    @functools.cached_property
    def kafka(self) -> Broker:
        return self.enter_context(contextlib.closing(FastBroker()))

    def fresh(self) -> "Rig":
        """A rig with new servers, and with no warm-up."""
        rig = Rig(self.rows, self.runs, self.sides)
        rig.is_first("backlog", OUTDEX, Tuning())
        return rig

    def directory(self) -> pathlib.Path:
        return pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="outdex-bench-")))

    def connect(self, collector: str) -> Connect:
        if collector not in self.workers:
            worker = Connect(self.directory(), self.kafka.address, collector)
            self.workers[collector] = self.enter_context(contextlib.closing(worker))
            worker.await_ready()
        return self.workers[collector]

    def is_first(self, work: str, side: str, tuning: Tuning) -> bool:
        """True the first time that a side does this kind of work, when its JVMs have not yet compiled the code for
        it."""
        key = (work, OUTDEX if side == WAL else side, tuning.collector)
        first = side != DIRECT and key not in self.warm
        self.warm.add(key)
        return first

    def warm_up(self, side: str, tuning: Tuning = Tuning()) -> None:
        if not self.is_first("backlog", side, tuning):
            return
        for rows in WARM_UPS[side]:
            customers = Customers(min(self.rows, rows))
            with self.pipeline(side, [customers.schema], [customers.by_town], tuning=tuning) as pipeline:
                pipeline.drain(customers.insert, customers.rows)
                pipeline.drain(customers.move(1), customers.rows)

    @contextlib.contextmanager
    def pipeline(self, side: str, shards: list[str], indexes: list[Index], start: bool = True,
                 tuning: Tuning = Tuning(), binary: pathlib.Path = BINARY) -> Iterator[Pipeline]:
        """New databases and topics for one run. `shards` has the SQL that sets up each source."""
        self.warm_up(side, tuning)
        with contextlib.ExitStack() as stack:
            store, *sources = [stack.enter_context(self.database(sql)) for sql in ("", *shards)]
            setup = Setup(sources, store, indexes)
            if side == DEBEZIUM:
                pipeline: Pipeline = Debezium(setup, self.kafka, self.connect(tuning.collector), tuning)
            else:
                pipeline = Outdex(setup, self.directory(), None if side == DIRECT else self.kafka, binary,
                                  "wal" if side == WAL else "trigger", self.daemon_port)
            if side != DIRECT:
                stack.callback(self.delete_topics, set(self.kafka.topics()))
            stack.callback(pipeline.close)
            pipeline.seconds_to_prepare = meters.seconds(pipeline.prepare)
            if start:
                pipeline.start()
            yield pipeline

    @contextlib.contextmanager
    def database(self, sql: str) -> Iterator[Database]:
        database = self.postgres.new_database()
        if sql:
            database.run(sql)
            database.run("vacuum analyze", role=ADMIN)
        yield database
        until(lambda: not self.postgres.admin(
            f"select from pg_replication_slots where active and database = '{database.name}'"))
        self.postgres.admin(f"drop database {database.name} with (force)")

    def delete_topics(self, keep: set[str]) -> None:
        """Removes the topics, or the broker would compact them during a later run."""
        if topics := [name for name in self.kafka.topics() if name not in keep and not name.startswith("__")]:
            self.kafka.administer("delete_topics", topics)

    def alternate(self, trials: dict[str, Callable[[], Measures]], rounds_in_a_run: int = 1) -> Samples:
        """Runs each contender once in a round, and reverses their order from round to round."""
        samples: Samples = {name: {} for name in trials}
        for run in range(self.runs * rounds_in_a_run):
            for name in reversed(trials) if run % 2 else trials:
                start = time.monotonic()
                measures = trials[name]()
                for measure, value in measures.items():
                    samples[name].setdefault(measure, []).append(float(f"{value:.5g}"))
                shown = ", ".join(f"{measure} {value:,.2f}" for measure, value in measures.items())
                print(f"  run {run + 1}, {name}: {shown} ({time.monotonic() - start:.0f} s)", file=sys.stderr)
        return samples

    def each_side(self, trial: Callable[["Rig", str], Measures], *sides: str) -> dict[str, Callable[[], Measures]]:
        return {side: functools.partial(trial, self, side) for side in sides if side in self.sides}

    def each_release(self, trial: Callable[[pathlib.Path], Measures]) -> dict[str, Callable[[], Measures]]:
        """Today's binary and the last release's, for a trial that goes through Kafka."""
        if OUTDEX not in self.sides:
            return {}
        return {OUTDEX: functools.partial(trial, BINARY), "released": functools.partial(trial, last_release())}
