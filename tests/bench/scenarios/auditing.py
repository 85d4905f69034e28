"""What the audit costs."""

import random
import time

from support.waiting import meanwhile

from .. import meters
from ..outdex import Outdex
from ..pipeline import PATIENCE_SECONDS
from ..rig import DIRECT, Measures, Rig, Samples
from ..workload import Customers

PERIOD_SECONDS, BASELINE_SECONDS = 60, 10
WRITES_A_SECOND = 100
DEFAULT_PERIOD_SECONDS = 24 * 3600
PASSES_IN_A_PERIOD = 1 / 0.9  # a pass aims to end early, and the next begins at once


def audit(rig: Rig) -> Samples:
    """the CPU time of an audit pass over ten million rows, while the application writes"""
    customers = Customers(20 * rig.rows)
    with rig.pipeline(DIRECT, [customers.filled], [customers.by_town]) as pipeline:
        assert isinstance(pipeline, Outdex)
        pipeline.vacuum()
        measures = one_pass(pipeline, customers)
        pipeline.catch_up()
        pipeline.check()
    return {DIRECT: {name: [float(f"{value:.5g}")] for name, value in measures.items()}}


def one_pass(pipeline: Outdex, customers: Customers) -> Measures:
    dice = random.Random(0)

    def write() -> None:
        row = dice.randint(1, customers.rows)
        pipeline.writers[0].run(customers.move(dice.randrange(10**6))(row, row))

    with meanwhile(write, pause=1 / WRITES_A_SECOND), pipeline.store.session() as store:
        before = meters.cpu_seconds([pipeline.pid])
        time.sleep(BASELINE_SECONDS)
        usual_rate = (meters.cpu_seconds([pipeline.pid]) - before) / BASELINE_SECONDS

        built_at = store.value("update outdex.audits set began_at = now() returning completed_at")
        pipeline.restart(audit=f"{PERIOD_SECONDS}s")
        before, start = meters.cpu_seconds([pipeline.pid]), time.monotonic()
        while store.value("select completed_at from outdex.audits") == built_at:
            if time.monotonic() - start > PATIENCE_SECONDS:
                raise TimeoutError(f"no pass ended:\n{pipeline.deployment.daemons[-1].log[-2000:]}")
            time.sleep(0.1)
        own = meters.cpu_seconds([pipeline.pid]) - before - usual_rate * (time.monotonic() - start)
        backends = store.run("select pid from pg_stat_activity where application_name = 'outdex audit'")
        used = max(own, 0) + meters.cpu_seconds([pid for pid, in backends])
    if len(backends) != 2 or pipeline.deployment.daemons[-1].metric("outdex_audit_drift_total"):
        raise AssertionError("the audit lost a connection, or found drift in a right index")
    return {"seconds": used, "percent": 100 * used * PASSES_IN_A_PERIOD / DEFAULT_PERIOD_SECONDS}
