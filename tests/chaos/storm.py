"""Rounds of overlapping faults. After each round, writes stop and every index must equal its source."""

import collections
import concurrent.futures
import contextlib
import datetime
import random
import shutil
import time

from support.azurite import export_differences
from support.indexes import differences
from support.waiting import meanwhile

from . import schema
from .application import Application
from .cluster import Cluster
from .faults import KINDS, Fault, targets
from .sign_ups import SignUps

FAULTS_IN_ROUND = 25
MEAN_GAP_SECONDS = 0.45
LONG_FAULT_SHARE = 0.08
LONG_SECONDS = (8.5, 12)  # past the relay's lease, the group's session and a Kafka transaction's timeout
RECOVERY_SECONDS = 240


def plan_round(dice, groups, count, kinds):
    """The seed decides the faults, their targets and their times. The processes' own timing still varies."""
    kinds = [name for name in kinds if groups[KINDS[name].targets]]
    faults, busy_until, now = [], collections.defaultdict(float), 0
    while len(faults) < count:
        name, = dice.choices(kinds, [KINDS[name].weight for name in kinds])
        is_long = dice.random() < LONG_FAULT_SHARE and len(faults) < count / 2
        fault = Fault(name, dice.choice(groups[KINDS[name].targets]), now,
                      dice.uniform(*LONG_SECONDS) if is_long else dice.uniform(0.05, 2), dice.getrandbits(32))
        if any(busy_until[claim] > now for claim in fault.claims()):
            now += 0.02
            continue
        busy_until.update((claim, now + fault.seconds) for claim in fault.claims())
        faults.append(fault)
        now += dice.expovariate(1 / MEAN_GAP_SECONDS)
    return faults


class Storm:
    def __init__(self, cluster, seed, say):
        self.cluster, self.site, self.say = cluster, cluster.site, say
        self.dice, self.application = random.Random(seed), Application(cluster.site, seed)
        self.sign_ups = SignUps(cluster.site, seed, self.application.tallies)
        self.inflicted, self.recoveries = collections.Counter(), []
        self.is_over = False
        self.seconds = collections.Counter()  # for each kind, in all

    def note(self, event):
        """The journal lies beside the daemons' logs, and keeps the same time."""
        with (self.site.directory / "journal.log").open("a") as journal:
            print(datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds"), event, file=journal)

    def inflict(self, fault):
        time.sleep(fault.start)
        with contextlib.ExitStack() as held:
            for claim in fault.claims():
                held.enter_context(self.cluster.locks[claim])
            if self.is_over:
                return
            self.note(f"begin {fault}")
            began = time.monotonic()
            KINDS[fault.kind].inflict(self.cluster, fault)
            self.seconds[fault.kind] += time.monotonic() - began
            self.note(f"end {fault}")

    def judge(self, faults):
        """No daemon is restarted here. The only help is to repeat an `apply` that may have been cut short."""
        began = time.monotonic()
        if any(fault.kind in ("redefine_index", "switch_capture") for fault in faults):
            self.site.command("apply")
        self.site.wait(seconds=RECOVERY_SECONDS)
        self.recoveries.append(time.monotonic() - began)
        found = differences(self.site, schema.queries(self.cluster.is_widened))
        assert not found, f"after `outdex wait`, indexes differ from their sources: {found}"
        if self.cluster.azurite:
            found = export_differences(self.site, self.cluster.azurite, schema.EXPORTS)
            assert not found, f"after `outdex wait`, exports differ from their indexes: {found}"
        assert not self.site.dead_letters(), "an outage was taken for a bad record"
        self.sign_ups.judge()
        for name in self.cluster.roles:
            self.cluster.running_daemon(name)
        for server in self.cluster.servers.values():
            server.is_just_restored = False

    def prepare(self, fault, cleanup):
        began = time.monotonic()
        if prepare := KINDS[fault.kind].prepare:
            fault.prepared = prepare(self.cluster, fault.dice, cleanup)
        self.seconds[fault.kind] += time.monotonic() - began

    def run_round(self, count, kinds):
        faults = plan_round(self.dice, targets(self.cluster), count, kinds)
        with contextlib.ExitStack() as cleanup:
            for fault in faults:
                self.prepare(fault, cleanup)
            with (meanwhile(*self.application.writes, pause=0.02),
                  meanwhile(*self.application.probes, *self.sign_ups.steps, pause=0.1)):
                with concurrent.futures.ThreadPoolExecutor(count) as pool:
                    try:
                        list(pool.map(self.inflict, faults))
                    except BaseException:
                        self.is_over = True  # The faults that still wait for their turn are dropped.
                        raise
            self.inflicted.update(fault.kind for fault in faults)
            self.note("quiet point")
            self.judge(faults)
        self.say(f"{self.inflicted.total()} faults: exact, {self.recoveries[-1]:.1f} s after the last")

    def figures(self):
        recoveries = sorted(self.recoveries)
        return {"faults": self.inflicted.total(), "quiet points": len(recoveries), **self.application.totals(),
                "median seconds to catch up": round(recoveries[len(recoveries) // 2], 1),
                "most seconds to catch up": round(recoveries[-1], 1), "kinds": dict(sorted(self.inflicted.items())),
                "mean seconds": {name: round(self.seconds[name] / self.inflicted[name], 1)
                                 for name in sorted(self.inflicted)}}


def run_storm(directory, seed, count, broker_count, kinds=tuple(KINDS), say=print, **features):
    """Returns its figures, or raises at the first broken promise. Logs are left in `directory`."""
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(directory, broker_count, cleanup, **features)
        cluster.launch()
        cluster.site.wait(seconds=RECOVERY_SECONDS)
        storm = Storm(cluster, seed, say)
        try:
            while (left := count - storm.inflicted.total()) > 0:
                storm.run_round(min(left, FAULTS_IN_ROUND), kinds)
        except Exception:
            keep_evidence(cluster)
            raise
        return storm.figures()


def keep_evidence(cluster):
    for node in cluster.brokers.nodes if cluster.brokers else []:
        shutil.copy(node.directory / "broker.log", cluster.site.directory / f"broker-{node.id}.log")
    for name, database in {**cluster.site.sources, **cluster.site.stores}.items():
        server = database.server
        (cluster.site.directory / f"{name}.log").write_bytes((server.directory / "server.log").read_bytes())
        (cluster.site.directory / f"{name}.sql").write_text(
            server.program("pg_dump", "--data-only", "--dbname", database.url(), check=False))
