"""Cases that show only at scale. Run them with -m slow."""

import pytest

from support.indexes import assert_indexes, await_entry
from support.postgres import ADMIN
from support.shop import BY_TOWN, customers
from support.waiting import until

pytestmark = pytest.mark.slow


def test_one_parent_of_a_million_rows_changes_and_the_relay_is_killed_halfway(site):
    source = site.add_source("""
        create table parent (id int primary key, name text);
        create table child (id int primary key, parent_id int);
        insert into parent values (1, 'old');
        insert into child select generate_series(1, 1000000), 1;
        create index on child (parent_id); analyze""")
    name = "(select name from parent where parent.id = parent_id)"
    site.apply({"by_parent": {"table": "child", "key": "name"}}, tables={"child": {
        "derive": {"name": name}, "watch": {"parent": "select id from child where parent_id = changed.id"}}})
    first = site.start()
    site.wait(seconds=600)

    token = source.value("update parent set name = 'new'; select outdex.token()")
    await_entry(site, "by_parent", "name = 'new'")
    assert first.peak_mebibytes() < 128
    first.kill()
    assert site.store.value("select exists (select from by_parent where name = 'old')")
    assert not site.store.value("select outdex.wait('by_parent', %s, '0')", token)

    second = site.start()
    assert site.store.value("select outdex.wait('by_parent', %s, '10min')", token)
    assert site.store.run("select name, count(*), count(distinct id) from by_parent group by 1") == [
        ("new", 1000000, 1000000)]
    assert second.peak_mebibytes() < 128


def test_polling_does_not_slow_down_under_a_held_snapshot(direct):
    source = direct.add_source(customers(1000))
    direct.apply(BY_TOWN)
    direct.start("--listen", "none")  # the backlog gauge does cross the dead rows, now and then
    direct.wait()
    source.run("alter table outdex.outbox set (autovacuum_enabled = off)")

    def counters():
        """The outbox's pages read, index scans and rows deleted. A backend reports them some time after its work."""
        return source.run("select heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read, idx_scan, n_tup_del "
                          "from pg_statio_all_tables join pg_stat_all_tables using (relid) "
                          "where relid = 'outdex.outbox'::regclass", role=ADMIN)[0]

    def pages_for_each_scan():
        pages, scans, deleted = counters()
        for step in range(50):
            token = source.value(f"update customers set town = '{step}' where id = 1; select outdex.token()")
            assert direct.store.value("select outdex.wait('by_town', %s, '60s')", token)
        until(lambda: counters()[2] >= deleted + 100)
        pages_after, scans_after, _ = counters()
        return (pages_after - pages) / (scans_after - scans)

    with source.session() as dump:
        dump.run("begin isolation level repeatable read; select count(*) from customers")
        at_first = pages_for_each_scan()
        source.run("insert into customers (id) select generate_series(1001, 501000)")
        source.run("delete from customers where id > 1000")
        direct.wait(seconds=600)
        until(lambda: counters()[2] >= 1000100, 600)
        pages_for_each_scan()  # This one may still count some of the backlog's reads.
        assert pages_for_each_scan() < at_first + 10  # The B-tree is deeper. Crossing the dead rows takes thousands.
    assert_indexes(direct, {"by_town": "select town, email, id from customers"})
