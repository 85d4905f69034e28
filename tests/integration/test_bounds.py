"""Memory, descriptors and takeover times. These print their figures: `tests/run.sh -m slow -k bounds -rP`."""

import os
import pathlib
import statistics
import time

import pytest

from support.indexes import assert_indexes, entry_count
from support.shop import BY_TAG, BY_TAG_QUERY, BY_TOWN, BY_TOWN_QUERY, customers, noise, traffic
from support.waiting import meanwhile, until

pytestmark = pytest.mark.slow

MOST_MEBIBYTES = 128
SOAK_SECONDS = int(os.environ.get("OUTDEX_SOAK_SECONDS", 1800))


def digest(database, table, columns):
    """For tables too large to compare row by row in Python."""
    return database.run(f"select count(*), sum(hashtextextended(row({columns})::text, 0)) from {table}")


def assert_small(daemon, load):
    print(f"{load}: peak {daemon.peak_mebibytes():.1f} MiB")
    assert daemon.peak_mebibytes() < MOST_MEBIBYTES


def test_memory_through_one_transaction_of_ten_million_rows(site):
    source = site.add_source("create table readings (id int primary key, n int)")
    daemon = site.launch({"by_n": {"table": "readings", "key": ["n"]}})
    source.run("insert into readings select n, n / 3 from generate_series(1, 10000000) n")
    began = time.monotonic()
    site.wait(seconds=3600)
    assert_small(daemon, f"ten million rows, indexed in {time.monotonic() - began:.0f} s")
    assert digest(site.store, "by_n", "n, id") == digest(source, "readings", "n, id")


def test_memory_with_rows_of_a_megabyte(site):
    def add_rows(first, last, body):
        source.run(f"insert into papers select n, n % 5, {body} from generate_series({first}, {last}) n")

    source = site.add_source("create table papers (id int primary key, shelf int, body text)")
    # Small rows come first, so that a batch sized by the rows so far would be far too large.
    add_rows(1, 20000, "'small'")
    add_rows(20001, 20150, noise(1000000))
    site.apply({"by_shelf": {"table": "papers", "key": ["shelf"], "include": ["body"]}})
    daemon = site.start()
    site.wait(seconds=1200)
    assert_small(daemon, "backfill of 150 rows of 1 MB")
    add_rows(30001, 40000, "'small'")
    add_rows(40001, 40150, "repeat('compresses', 100000)")
    source.run("update papers set shelf = shelf + 1 where id > 20000")
    site.wait(seconds=1200)
    assert_small(daemon, "live changes to 300 rows of 1 MB")
    site.command("rebuild", "by_shelf", timeout=1200)
    assert_small(daemon, "rebuild")
    assert digest(site.store, "by_shelf", "shelf, body, id") == digest(source, "papers", "shelf, body, id")


@pytest.mark.parametrize("harm", ["kill", "freeze"])
def test_takeover_under_load(site, harm):
    """The time that it prints runs from the harm until a later write is covered in every partition."""
    source = site.add_source(customers())
    leader, times = site.launch(BY_TOWN), []
    with meanwhile(traffic(source), pause=0.01):
        for _ in range(5):
            successor = site.start()
            until(lambda: successor.metric("outdex_relay_leader") == 0)
            # The harm is greater once the group has shared out the partitions.
            until(lambda: not site.kafka or successor.metric("outdex_records_applied_total"))
            getattr(leader, harm)()
            began = time.monotonic()
            assert site.store.value("select outdex.wait('by_town', %s, '120s')", source.value("select outdex.token()"))
            times.append(time.monotonic() - began)
            leader.kill()
            leader = successor
    print(f"takeover after a {harm}, seconds:", ", ".join(f"{seconds:.1f}" for seconds in times))
    assert_indexes(site, BY_TOWN_QUERY)


def take_sample(site, daemon):
    process, source = pathlib.Path(f"/proc/{daemon.process.pid}"), site.sources["main"]
    status = (process / "status").read_text().split()
    ours = ("select sum(pg_total_relation_size(oid))::float / 1048576 from pg_class "
            "where relkind = 'r' and relnamespace = 'outdex'::regnamespace")
    return {"resident MiB": int(status[status.index("VmRSS:") + 1]) / 1024,
            "descriptors": len(list((process / "fd").iterdir())),
            "threads": len(list((process / "task").iterdir())),
            "outbox rows": source.value("select count(*) from outdex.outbox"),
            "tombstones": site.store.value("select count(*) from outdex.tombstones"),
            "MiB in the source": source.value(ours),
            "MiB in the store": site.store.value(ours)}


@pytest.mark.soak
def test_nothing_grows_under_a_steady_load(site):
    allowed_growth = {"resident MiB": 2, "descriptors": 1, "threads": 0, "outbox rows": 200, "tombstones": 200,
                      "MiB in the source": 8, "MiB in the store": 8}
    source = site.add_source(customers())
    daemon, samples = site.launch(BY_TOWN | BY_TAG), []
    with meanwhile(traffic(source), pause=0.05):
        for _ in range(60):
            time.sleep(SOAK_SECONDS / 60)
            samples.append(take_sample(site, daemon))
    sixths = {name: [statistics.median(sample[name] for sample in samples[start:start + 10])
                     for start in range(0, 60, 10)] for name in allowed_growth}
    for name, medians in sixths.items():
        print(f"{name}, median in each sixth of {SOAK_SECONDS} s:", ", ".join(f"{value:.1f}" for value in medians))
    print(f"{daemon.metric('outdex_records_published_total'):.0f} records, {entry_count(site, 'by_town')} rows")
    assert_indexes(site, BY_TOWN_QUERY | BY_TAG_QUERY)
    assert not {name for name, medians in sixths.items() if medians[-1] - medians[1] > allowed_growth[name]}
