"""What more workers and more stores gain, and what distance costs."""

import contextlib
import functools
import time

from support.deployment import Deployment
from support.waiting import until

from ..distance import distant_port
from ..pipeline import PATIENCE_SECONDS
from ..rig import OUTDEX, Measures, Rig, Samples
from ..workload import Customers, uncommitted
from .backlogs import drain_once
from .latency import latency_once

SECONDS_FOR_EACH_ENTRY = 0.001
ROUND_TRIP_SECONDS = 0.005

# Each connection waits as if for a slow disk, and uses no CPU meanwhile.
SLOW_WRITES = f"""
create function wait_for_disk() returns trigger language plpgsql as $$
begin
    perform pg_sleep(count(*) * {SECONDS_FOR_EACH_ENTRY}) from written;
    return null;
end $$;
create trigger wait_for_disk after insert on by_town referencing new table as written execute function wait_for_disk();
"""


def scaleout(rig: Rig) -> Samples:
    """draining into stores that make each write wait, with 1, 2 and 4 worker processes, and 1, 2 and 4 stores"""
    if OUTDEX not in rig.sides:
        return {}
    layouts = {"one": (1, 1), "2 workers": (2, 1), "4 workers": (4, 1), "2 stores": (1, 2), "4 stores": (1, 4)}
    return rig.alternate({name: functools.partial(drain_slowly, rig, *layout) for name, layout in layouts.items()})


def has_stable_group(site: Deployment, workers: int) -> bool:
    """Whether each worker process has taken its partitions, which shows in its counting of the next rows."""
    site.sources["main"].run("update customers set town = 'Town ' || (random() * 1e6)::int where id < 0")
    site.wait(seconds=PATIENCE_SECONDS)
    return all(daemon.metric("outdex_records_applied_total") for daemon in site.daemons[-workers:])


def drain_slowly(rig: Rig, workers: int, stores: int) -> Measures:
    customers = Customers(rig.rows // 20 * max(workers, stores))
    with contextlib.ExitStack() as stack:
        site = Deployment(rig.directory(), rig.postgres, rig.kafka)
        source = site.sources["main"] = stack.enter_context(rig.database(customers.schema + customers.insert(-50, -1)))
        site.stores = {f"store{number}": stack.enter_context(rig.database("")) for number in range(stores)}
        stack.callback(rig.delete_topics, set(rig.kafka.topics()))
        stack.callback(site.close)
        site.apply({"by_town": {"table": "customers", "key": ["town"], "include": ["email"],
                                "stores": list(site.stores)}})
        for half in ("relay", *["worker"] * workers):
            site.start("--only", half)
        until(lambda: has_stable_group(site, workers))
        for store in site.stores.values():
            store.run(SLOW_WRITES)

        with uncommitted(source, customers.insert, customers.rows) as commit:
            start = time.perf_counter()
            commit()
            site.wait(seconds=PATIENCE_SECONDS)
            elapsed = time.perf_counter() - start
        site.assert_exact("by_town", "town, email, id", customers.by_town.definition)
    return {"rows": customers.rows / elapsed}


def distant(rig: Rig) -> Samples:
    """draining and latency with a source and a store that are 5 ms away from the daemon"""
    if OUTDEX not in rig.sides:
        return {}

    def trial(port: int) -> Measures:
        rig.daemon_port = port
        try:
            return drain_once(rig, OUTDEX) | latency_once(rig, OUTDEX)
        finally:
            rig.daemon_port = None

    rig.warm_up(OUTDEX)
    with distant_port(rig.postgres.port, ROUND_TRIP_SECONDS) as port:
        return rig.alternate({"near": lambda: trial(rig.postgres.port), "distant": lambda: trial(port)})
