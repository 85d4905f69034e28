"""The time from a write until a query on the index table finds it."""

import subprocess
import time

from support.postgres import Session, binaries

from .. import meters
from ..debezium.settings import Tuning
from ..pipeline import PATIENCE_SECONDS
from ..rig import DEBEZIUM, DIRECT, OUTDEX, WAL, Measures, Rig, Samples
from ..workload import Index

WRITES_A_SECOND = 1000
WRITERS = 4
ROUNDS = 3  # in each run. One pause of a JVM can decide a round's p99
UNTIMED_WRITES, TIMED_WRITES = 2000, 5000
FIRST_UNTIMED_WRITES = 25_000  # a backlog does not warm the code that runs once for each batch
POLL_SECONDS = 0.002

SCHEMA = "create table events (id bigserial primary key, serial bigserial, written bigint)"
WRITE = "insert into events (written) values (extract(epoch from clock_timestamp()) * 1000000);"
INDEX = Index("events_by_serial", "events", "serial", ("written",))


def latency(rig: Rig) -> Samples:
    """commit to queryable, at 1,000 writes a second"""
    return rig.alternate(rig.each_side(latency_once, OUTDEX, WAL, DEBEZIUM, DIRECT), ROUNDS)


def latency_once(rig: Rig, side: str, tuning: Tuning = Tuning()) -> Measures:
    untimed = FIRST_UNTIMED_WRITES if rig.is_first("trickle", side, tuning) else UNTIMED_WRITES
    writes = untimed + TIMED_WRITES
    script = rig.directory() / "write.sql"
    script.write_text(WRITE)
    with rig.pipeline(side, [SCHEMA], [INDEX], tuning=tuning) as pipeline, pipeline.store.session() as reader:
        with subprocess.Popen([binaries() / "pgbench", "--no-vacuum", "--protocol=prepared", f"--file={script}",
                               f"--rate={WRITES_A_SECOND}", f"--client={WRITERS}",
                               f"--transactions={writes // WRITERS}", pipeline.source.url()],
                              stdout=subprocess.DEVNULL) as writer:
            sightings = watch(reader, writes, writer)
        pipeline.check()
    timed = [sightings[serial] for serial in range(untimed + 1, writes + 1)]
    delays = [1000 * (seen - written) for written, seen in timed]
    return {"p50": meters.percentile(delays, 50), "p99": meters.percentile(delays, 99),
            "writes": len(timed) / (timed[-1][0] - timed[0][0])}


def watch(reader: Session, writes: int, writer: subprocess.Popen[bytes]) -> dict[int, tuple[float, float]]:
    """When each write was made, and when it was first seen. Entries may arrive in any order."""
    reader.run("set enable_seqscan = off; set enable_bitmapscan = off; set jit = off")
    reader.run(f"prepare look (bigint) as select serial, written from {INDEX.name} where serial > $1")
    sightings: dict[int, tuple[float, float]] = {}
    complete, give_up = 0, time.monotonic() + PATIENCE_SECONDS
    while complete < writes:
        if writer.poll() or time.monotonic() > give_up:
            raise RuntimeError(f"only {complete} of {writes} writes arrived")
        entries = reader.run("execute look (%s)", complete)
        now = time.time()
        for serial, written in entries:
            sightings.setdefault(serial, (written / 1e6, now))
        while complete + 1 in sightings:
            complete += 1
        time.sleep(POLL_SECONDS)
    return sightings
