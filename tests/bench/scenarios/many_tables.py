"""Many tables, many tenants, and many partitions of one."""

import itertools
import pathlib
import time

from support.deployment import BINARY
from support.tenants import EVERY_TENANT, tenant

from .. import meters
from ..outdex import Outdex, last_release
from ..rig import DEBEZIUM, OUTDEX, Measures, Rig, Samples
from ..workload import Customers, Index, ranges

TABLES = PARTITIONS = 100
ROWS_FOR_EACH_IDLE_TABLE = 500  # of --rows, whose default thus gives 1,000 tables
ROWS_FOR_EACH_TENANT = 250  # likewise, for 2,000 tenants
ROWS_IN_AN_IDLE_TABLE = 20


def tables(rig: Rig) -> Samples:
    """100 tables with an index each"""
    each = [Customers(rig.rows // 10 // TABLES, f"customers{number}") for number in range(TABLES)]

    def insert(first: int, last: int) -> str:
        return "".join(table.insert((first - 1) // TABLES + 1, last // TABLES) for table in each)

    def trial(rig: Rig, side: str) -> Measures:
        schema = "".join(table.schema for table in each)
        with rig.pipeline(side, [schema], [table.by_town for table in each]) as pipeline:
            time.sleep(6)  # lets the start-up's own work end
            # Debezium's idle work is one fast loop, which a short look measures as well as a long one.
            idle = pipeline.idle_cpu(10) if side == OUTDEX else pipeline.idle_cpu()
            rate = pipeline.drain(insert, sum(table.rows for table in each))
            return {"rows": rate, "memory": meters.peak_mebibytes(pipeline.pid)} | idle

    return rig.alternate(rig.each_side(trial, OUTDEX, DEBEZIUM), rounds_in_a_run=2)


def idle_tables(rig: Rig) -> list[Customers]:
    return [Customers(ROWS_IN_AN_IDLE_TABLE, f"customers{number}")
            for number in range(rig.rows // ROWS_FOR_EACH_IDLE_TABLE)]


def apply(rig: Rig) -> Samples:
    """the first `apply` of 1,000 tables, against the last release"""
    each = idle_tables(rig)

    def trial(binary: pathlib.Path) -> dict[str, list[float]]:
        """Each side has new servers, since deleting 1,000 topics would slow down the side that came second."""
        with rig.fresh() as fresh, fresh.pipeline(OUTDEX, ["".join(table.filled for table in each)],
                                                  [table.by_town for table in each], start=False,
                                                  binary=binary) as pipeline:
            return {"seconds": [round(pipeline.seconds_to_prepare, 1)]}

    return {OUTDEX: trial(BINARY), "released": trial(last_release())} if OUTDEX in rig.sides else {}


def thousand(rig: Rig) -> Samples:
    """1,000 idle tables with an index each"""
    if OUTDEX not in rig.sides:
        return {}
    each = idle_tables(rig)
    schema = "".join(table.filled for table in each)
    with rig.pipeline(OUTDEX, [schema], [table.by_town for table in each], start=False) as pipeline:
        set_up = {"build": [meters.seconds(pipeline.start)]}
        time.sleep(10)
        # The set-up is slow, so all runs measure the same daemon. Each run is long enough to include all periodic work.
        samples = rig.alternate({OUTDEX: lambda: pipeline.idle_cpu(30)})
        samples[OUTDEX] |= set_up | {"memory": [meters.peak_mebibytes(pipeline.pid)]}
        pipeline.check()
    return samples


class IndexOfTenants(Index):
    @property
    def definition(self) -> str:
        return "select email, id from every_tenant('select id, email from users') t (_schema text, id int, email text)"


def tenants(rig: Rig) -> Samples:
    """2,000 tenants under one index"""
    if OUTDEX not in rig.sides:
        return {}
    count, numbers = rig.rows // ROWS_FOR_EACH_TENANT, itertools.count()
    schema = EVERY_TENANT + "".join(f"begin; {tenant(f'tenant_{number}')} commit;" for number in range(count))
    with rig.pipeline(OUTDEX, [schema], [IndexOfTenants("by_email", "tenant_*.users", "email")],
                      start=False) as pipeline:
        assert isinstance(pipeline, Outdex)
        set_up = {"apply": [pipeline.seconds_to_prepare], "build": [meters.seconds(pipeline.start)]}

        def follow(statement: str) -> float:
            pipeline.writers[0].run(statement)
            return meters.seconds(pipeline.catch_up)

        def trial() -> Measures:
            time.sleep(5)
            number = next(numbers)
            return pipeline.idle_cpu(20) | {"write": follow(f"update tenant_{number}.users set email = 'moved'"),
                                            "create": follow(tenant(f"tenant_new_{number}")),
                                            "drop": follow(f"drop schema tenant_{number} cascade")}

        samples = rig.alternate({OUTDEX: trial})
        samples[OUTDEX] |= set_up
        pipeline.check()
    return samples


def partition(rig: Rig) -> Samples:
    """one of 100 partitions is dropped; against the last release"""
    customers = Customers(rig.rows)
    schema = customers.schema.removesuffix(";") + " partition by range (id);" + "".join(
        f"create table part{number} partition of {customers.table} for values from ({first}) to ({last + 1});"
        for number, (first, last) in enumerate(ranges(rig.rows, PARTITIONS)))

    def trial(binary: pathlib.Path) -> Measures:
        with rig.pipeline(OUTDEX, [schema + customers.insert(1, rig.rows)], [customers.by_town],
                          binary=binary) as pipeline:
            assert isinstance(pipeline, Outdex)
            pipeline.vacuum()
            rig.postgres.admin("checkpoint")
            before, start = pipeline.records_published(), time.perf_counter()
            pipeline.writers[0].run("drop table part0")
            pipeline.catch_up()
            elapsed = time.perf_counter() - start
            pipeline.check()
            return {"seconds": elapsed, "records": pipeline.records_published() - before}

    # Logical decoding says nothing of a dropped partition, so Debezium would keep its entries for ever.
    return rig.alternate(rig.each_release(trial))
