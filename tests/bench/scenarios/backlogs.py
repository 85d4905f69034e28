"""How fast a backlog is worked off, in rows a second."""

import functools
import pathlib

from support.deployment import BINARY

from .. import meters
from ..outdex import last_release
from ..rig import DEBEZIUM, DIRECT, OUTDEX, WAL, Measures, Rig, Samples
from ..workload import Customers, Index, scatter

ACTORS_IN_A_FILM = 10


def drain(rig: Rig) -> Samples:
    """inserts, then updates that move the key; against Debezium and a bare INSERT ... SELECT"""
    return rig.alternate({"limit": lambda: bare_insert(rig)}
                         | rig.each_side(drain_once, OUTDEX, WAL, DEBEZIUM, DIRECT))


def release(rig: Rig) -> Samples:
    """the same backlogs, against the last release"""
    binaries = {"today": BINARY, "released": last_release()}
    return rig.alternate({f"{side}, {name}": functools.partial(drain_once, rig, side, binary)
                          for side in (OUTDEX, DIRECT) if side in rig.sides for name, binary in binaries.items()})


def drain_once(rig: Rig, side: str, binary: pathlib.Path = BINARY) -> Measures:
    customers = Customers(rig.rows)
    with rig.pipeline(side, [customers.schema], [customers.by_town], binary=binary) as pipeline:
        inserts = pipeline.drain(customers.insert, customers.rows)
        pipeline.vacuum()
        moves = pipeline.drain(customers.move(1), customers.rows)
        return {"inserts": inserts, "moves": moves, "memory": meters.peak_mebibytes(pipeline.pid)}


def bare_insert(rig: Rig) -> Measures:
    customers = Customers(rig.rows)
    entries = customers.by_town.definition
    with rig.database(customers.filled) as database, database.session() as session:
        session.run(f"create table entries as {entries} with no data; create index on entries (town)")
        rig.postgres.admin("checkpoint")
        return {"inserts": customers.rows / meters.seconds(lambda: session.run(f"insert into entries {entries}"))}


def scale(rig: Rig) -> Samples:
    """the time for each record, with ten times the rows in table, index and backlog"""
    def trial(rows: int) -> Measures:
        customers = Customers(rows)
        with rig.pipeline(OUTDEX, [customers.filled], [customers.by_town]) as pipeline:
            pipeline.vacuum()
            return {"microseconds": 1e6 / pipeline.drain(customers.move(1), rows)}

    return rig.alternate({"small": functools.partial(trial, rig.rows // 10),
                          "large": functools.partial(trial, rig.rows)})


def backfill(rig: Rig) -> Samples:
    """the first backfill, against Debezium's snapshot"""
    def trial(rig: Rig, side: str) -> Measures:
        customers = Customers(rig.rows // 2)
        with rig.pipeline(side, [customers.filled], [customers.by_town], start=False) as pipeline:
            rig.postgres.admin("checkpoint")
            elapsed = meters.seconds(pipeline.start)
            pipeline.check()
            return {"rows": customers.rows / elapsed}

    return rig.alternate(rig.each_side(trial, OUTDEX, DEBEZIUM))


def array(rig: Rig) -> Samples:
    """an array key of ten elements, one of which changes; against the last release"""
    films = rig.rows // 25

    def actor(seed: int) -> str:
        return f"'Actor ' || {scatter('id', seed, films)}"

    def recast(first: int, last: int) -> str:
        return f"update films set actors[1] = {actor(-1)} where id between {first} and {last}"

    def trial(binary: pathlib.Path) -> Measures:
        schema = f"""create table films (id bigint primary key, title text, actors text[]);
                     insert into films select id, 'Film ' || id, array[{', '.join(map(actor, range(ACTORS_IN_A_FILM)))}]
                     from generate_series(1::bigint, {films}) id"""
        index = Index("films_by_actor", "films", "actor", ("title",), key_expression="unnest(actors)")
        with rig.pipeline(OUTDEX, [schema], [index], binary=binary) as pipeline:
            pipeline.vacuum()
            return {"rows": pipeline.drain(recast, films)}

    # The JDBC sink writes one row for each message, so it cannot keep this table.
    return rig.alternate(rig.each_release(trial))


def five(rig: Rig) -> Samples:
    """five indexes on one table"""
    def trial(rig: Rig, side: str) -> Measures:
        customers = Customers(rig.rows // 10)
        indexes = [Index(f"customers_by_{key}", "customers", key)
                   for key in ("town", "name", "email", "phone", "postcode")]
        with rig.pipeline(side, [customers.schema], indexes) as pipeline:
            return {"rows": pipeline.drain(customers.insert, customers.rows)}

    return rig.alternate(rig.each_side(trial, OUTDEX, DEBEZIUM))
