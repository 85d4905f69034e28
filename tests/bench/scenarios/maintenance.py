"""Rebuilding and verifying a large index."""

from .. import meters
from ..outdex import Outdex
from ..rig import OUTDEX, Measures, Rig, Samples
from ..workload import Customers


def rebuild(rig: Rig) -> Samples:
    """a rebuild by replay against CREATE TABLE AS with CREATE INDEX; the memory of rebuild and verify"""
    customers = Customers(2 * rig.rows)
    index = customers.by_town
    with rig.pipeline(OUTDEX, [customers.filled], [index]) as pipeline:
        assert isinstance(pipeline, Outdex)

        def limit() -> Measures:
            rig.postgres.admin("checkpoint")
            with pipeline.source.session() as session:
                elapsed = meters.seconds(lambda: session.run(
                    f"create table entries as {index.definition}; create index on entries ({index.key})"))
                session.run("drop table entries")
            return {"seconds": elapsed}

        def replay() -> Measures:
            rig.postgres.admin("checkpoint")
            meters.forget_peak(pipeline.pid)
            elapsed, memory = pipeline.measure_command("rebuild", index.name, "--from", "topic")
            pipeline.check()
            return {"seconds": elapsed, "memory": memory, "daemon_memory": meters.peak_mebibytes(pipeline.pid)}

        def verify() -> Measures:
            elapsed, memory = pipeline.measure_command("verify", index.name)
            return {"seconds": elapsed, "memory": memory}

        return rig.alternate({"limit": limit, "rebuild": replay, "verify": verify})
