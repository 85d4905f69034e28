"""What an index table gives its readers, and what each of its shapes costs."""

import contextlib
import functools
import random
import select
import statistics
import time
from collections.abc import Callable

import psycopg2
import psycopg2.extensions

from support.postgres import Database

from ..outdex import Outdex
from ..rig import DIRECT, OUTDEX, Measures, Rig, Samples
from ..workload import Customers, Index, ranges

SHARDS = 4
LOOKUP_SECONDS = 0.5
SHAPES = {
    "normalized": (),
    "partial": ("name", "email"),
    "full": ("name", "email", "phone", "postcode", "balance", "notes"),
}

Rows = list[tuple[object, ...]]


class Client:
    """Asks all its databases at once, as an application that scatters a query would."""

    def __init__(self, *databases: Database) -> None:
        self.connections = [psycopg2.connect(database.url(), async_=True) for database in databases]
        for connection in self.connections:
            finish(connection)

    def ask(self, query: str, *values: object) -> Rows:
        cursors = [connection.cursor() for connection in self.connections]
        for cursor in cursors:
            cursor.execute(query, values)
        for connection in self.connections:
            finish(connection)
        return [row for cursor in cursors for row in cursor.fetchall()]

    def close(self) -> None:
        for connection in self.connections:
            connection.close()


def finish(connection: psycopg2.extensions.connection) -> None:
    while (state := connection.poll()) != psycopg2.extensions.POLL_OK:
        reading = state == psycopg2.extensions.POLL_READ
        select.select([connection] if reading else [], [] if reading else [connection], [])


def milliseconds(look_up: Callable[[str], object], customers: Customers) -> float:
    """The median over random towns."""
    dice, times = random.Random(0), []
    stop = time.perf_counter() + LOOKUP_SECONDS
    while (start := time.perf_counter()) < stop or len(times) < 5:
        look_up(f"Town {dice.randrange(customers.towns)}")
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def lookup(rig: Rig) -> Samples:
    """a lookup by key, against asking each of four shards"""
    customers = Customers(2 * rig.rows)
    index, schemas = customers.by_town, [customers.schema + customers.insert(*ids)
                                         for ids in ranges(customers.rows, SHARDS)]
    with (rig.pipeline(DIRECT, schemas, [index]) as pipeline, contextlib.closing(Client(pipeline.store)) as store,
          contextlib.closing(Client(*pipeline.sources)) as shards):
        assert isinstance(pipeline, Outdex)
        pipeline.check()
        pipeline.vacuum()

        def query(client: Client, table: str) -> Measures:
            ask = functools.partial(client.ask, f"select id, email from {table} where town = %s")
            return {"milliseconds": milliseconds(ask, customers)}

        def get() -> Measures:
            command = functools.partial(pipeline.deployment.command, "get", index.name)
            return {"milliseconds": milliseconds(command, customers)}

        scans = rig.alternate({"scan": lambda: query(shards, "customers")})
        for source in pipeline.sources:
            source.run("create index on customers (town)")
        return scans | rig.alternate({OUTDEX: lambda: query(store, index.name),
                                      "native": lambda: query(shards, "customers"), "get": get})


def shapes(rig: Rig) -> Samples:
    """the cost of a normalized, a partly denormalized and a fully copied index in writes, space and lookups"""
    return rig.alternate({name: functools.partial(shape_once, rig, include) for name, include in SHAPES.items()})


def shape_once(rig: Rig, include: tuple[str, ...]) -> Measures:
    customers = Customers(rig.rows // 10)
    index = Index("customers_by_town", "customers", "town", include)
    with (rig.pipeline(OUTDEX, [customers.schema], [index]) as pipeline,
          contextlib.closing(Client(pipeline.store)) as store, contextlib.closing(Client(pipeline.source)) as source):
        inserts = pipeline.drain(customers.insert, customers.rows)
        pipeline.vacuum()
        size = pipeline.store.value("select pg_total_relation_size(%s)", index.name) / customers.rows

        def look_up(wanted: tuple[str, ...], town: str) -> Rows:
            if set(wanted) <= set(include):
                return store.ask(f"select id, {', '.join(wanted)} from {index.name} where town = %s", town)
            ids = [number for number, in store.ask(f"select id from {index.name} where town = %s", town)]
            return source.ask(f"select id, {', '.join(wanted)} from customers where id = any(%s::bigint[])", ids)

        reads = {f"read_{name}": milliseconds(functools.partial(look_up, SHAPES[name]), customers)
                 for name in ("partial", "full")}
        rate = pipeline.drain(customers.update("balance = balance + 1"), customers.rows)
        return {"inserts": inserts, "bytes": size, "other_column": 1e6 / rate} | reads
