"""The search for Debezium's best settings."""

import dataclasses
import functools

from ..debezium.settings import Tuning
from ..rig import DEBEZIUM, Measures, Rig, Samples
from ..workload import Customers
from .latency import latency_once

CANDIDATES = {
    "batch": (1000, 2500, 5000, 10_000),
    "sink_tasks": (1, 2),
    "poll_ms": (1, 5, 500),
    "linger_ms": (0, 5),
    "compression": ("lz4", "zstd"),
    "unnest": (True, False),
    "collector": ("Parallel", "G1"),
}


def peer(rig: Rig) -> Samples:
    """Debezium's chosen settings, against a change to each of them (not in the default run)"""
    chosen = Tuning()
    variants = {"chosen": chosen} | {
        f"{field} = {value}": dataclasses.replace(chosen, **{field: value})
        for field, values in CANDIDATES.items() for value in values if value != getattr(chosen, field)}
    samples: Samples = {}
    # A collector takes a JVM of its own, which is warmed up only once.
    for collector in CANDIDATES["collector"]:
        samples |= rig.alternate({name: functools.partial(trial, rig, tuning)
                                  for name, tuning in variants.items() if tuning.collector == collector})
    return samples


def trial(rig: Rig, tuning: Tuning) -> Measures:
    customers = Customers(rig.rows // 2)
    with rig.pipeline(DEBEZIUM, [customers.schema], [customers.by_town], tuning=tuning) as pipeline:
        measures = pipeline.idle_cpu() | {"inserts": pipeline.drain(customers.insert, customers.rows)}
    return measures | latency_once(rig, DEBEZIUM, tuning)
