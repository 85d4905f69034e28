"""The search for Debezium's best settings."""

import dataclasses
import functools
import statistics

from support.waiting import meanwhile

from .. import meters
from ..debezium.settings import Tuning
from ..rig import DEBEZIUM, Measures, Rig, Samples
from ..workload import Customers
from .latency import latency_once

START = Tuning(batch=10_000, scheduler="other")
CHANGES = (
    {"batch": 2500},
    {"sink_tasks": 2},
    {"poll_ms": 2},
    {"poll_ms": 500},
    {"linger_ms": 5},
    {"compression": "none"},
    {"unnest": False},
    {"flattener": "ExtractNewRecordState"},
    {"scheduler": "batch"},
    {"poll_ms": 50, "linger_ms": 50, "scheduler": "batch"},
    {"collector": "G1"},
)


def peer(rig: Rig) -> Samples:
    """Debezium's settings: a starting point, changes to it, and those chosen (not in the default run)"""
    variants = {", ".join(f"{field} = {value}" for field, value in change.items()) or "start":
                dataclasses.replace(START, **change) for change in ({}, *CHANGES)} | {"chosen": Tuning()}
    return rig.alternate({name: functools.partial(trial, rig, tuning) for name, tuning in variants.items()})


def trial(rig: Rig, tuning: Tuning) -> Measures:
    customers = Customers(rig.rows // 2)
    with rig.pipeline(DEBEZIUM, [customers.schema], [customers.by_town], tuning=tuning) as pipeline:
        loops: list[float] = []
        with meanwhile(lambda: loops.append(meters.fixed_loop_microseconds()), pause=0.1):
            inserts = pipeline.drain(customers.insert, customers.rows)
        measures = {"inserts": inserts, "loop": statistics.mean(loops)} | pipeline.idle_cpu(1)
        # Settings that are fast because they lose deletes do not count.
        pipeline.source.run(f"delete from {customers.table} where id between 1 and 10")
        pipeline.catch_up()
        pipeline.check()
    return measures | latency_once(rig, DEBEZIUM, tuning)
