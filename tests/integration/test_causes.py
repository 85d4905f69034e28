"""When something waits, `status` names what it waits for, once. While things recover, it offers no remedy."""

import contextlib

import pytest

from support.indexes import assert_indexes
from support.kafka import Broker
from support.observed import causes
from support.postgres import FOR_WAL, Postgres
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers, noise
from support.waiting import until

MAYORS = "create table mayors (town text primary key, name text); create index on customers (town);"
BY_MAYOR = {"by_mayor": {"table": "customers", "key": ["mayor"]}}
DERIVED = {"customers": {"derive": {"mayor": "(select name from mayors where mayors.town = customers.town)"}}}


def only_cause(site, kind):
    """Waits until one problem of that kind explains all others, and returns it."""
    def find():
        found = causes(site.status())
        return [cause["kind"] for cause in found] == [kind] and found[0]
    return until(find)


def assert_recovers_with_no_remedy(site, ended):
    """The problem of the kind `ended` may linger until the daemon has noticed. Nothing else may offer a remedy."""
    def is_healthy():
        status = site.status()
        assert [cause for cause in causes(status) if cause["remedy"] and cause["kind"] not in ended] == []
        return status["healthy"]
    until(is_healthy, 120)


@pytest.mark.sanitize
def test_a_lock_on_a_joined_table_is_named_with_its_session(site):
    source = site.add_source(customers() + MAYORS + "alter table mayors replica identity full")
    site.launch(BY_MAYOR | BY_TOWN, tables=DERIVED, max_lag="3s")
    with source.session() as migration:
        pid = migration.value("select pg_backend_pid()")
        migration.run("begin; alter table mayors add since date default '2001-02-03'")
        source.run("update customers set town = 'held up' where id = 1")
        cause = only_cause(site, "lock")
        assert f"session {pid}" in cause["message"] and "AccessExclusiveLock on table public.mayors" in cause["message"]
        assert f"pg_terminate_backend({pid})" in cause["remedy"] and cause["affects"] == ["by_mayor", "by_town"]
        said = site.command("status", expect=1).stdout
        assert "1 problem." in said and "broker" not in said and "2001" not in said
    assert_indexes(site, BY_TOWN_QUERY)
    until(lambda: site.status()["healthy"])


def test_a_lock_on_a_view_in_one_shard_is_named(direct):
    schema = customers() + MAYORS + "create view heads as table mayors"
    eu, _ = direct.add_source(schema, "eu"), direct.add_source(schema, "us")
    direct.launch(BY_MAYOR, max_lag="3s",
                  tables={"customers": {"derive": {"mayor": "(select name from heads where town = customers.town)"}}})
    with eu.session() as migration:
        migration.run("begin; create or replace view heads as table mayors")
        eu.run("update customers set town = 'held up' where id = 1")
        until(lambda: "public.heads" in only_cause(direct, "lock")["message"])


@pytest.mark.slow_variants
@pytest.mark.parametrize("locking", ["lock table by_town", "select from by_town for update"])
def test_a_lock_on_an_index_table_is_a_notice_until_the_index_is_late(site, locking):
    source = site.add_source(customers())
    site.launch(BY_TOWN)
    with site.store.session() as holder:
        holder.run("begin;" + locking)
        source.run("update customers set town = 'held up' where id = 1")
        site.write_file(BY_TOWN, max_lag="1h")
        notice, = until(lambda: site.status()["notices"])
        assert "public.by_town" in notice["message"] and site.status()["healthy"]
        site.write_file(BY_TOWN, max_lag="2s")
        assert f"session {holder.value('select pg_backend_pid()')}" in only_cause(site, "lock")["message"]
    assert_indexes(site, BY_TOWN_QUERY)


def test_a_swap_names_the_older_transaction_that_it_waits_for(direct):
    direct.add_source(customers())
    daemon = direct.launch(BY_TOWN)
    with direct.store.session() as reader:
        reader.run("begin isolation level repeatable read; select 1")
        direct.apply({"by_town": BY_TOWN["by_town"] | {"include": []}}, max_lag="1s")
        notice, = until(lambda: direct.status()["notices"])
        assert f"open transaction of session {reader.value('select pg_backend_pid()')}" in notice["message"]
        daemon.stop()
        until(lambda: "lag" in {problem["kind"] for problem in direct.status()["problems"]})
        only_cause(direct, "no_relay")
    direct.start()
    direct.wait()
    assert direct.status()["notices"] == []


def test_a_lock_on_the_outbox_is_not_taken_for_a_server_that_is_down(direct):
    source = direct.add_source(customers())
    direct.launch(BY_TOWN, max_lag="3s")
    with source.session() as holder:
        holder.run("begin; lock table outdex.outbox")
        assert "outdex.outbox" in only_cause(direct, "lock")["message"]


def test_a_new_slot_names_the_prepared_transaction_that_it_waits_for(direct):
    with contextlib.closing(Postgres(**FOR_WAL)) as server:
        direct.capture = "wal"
        source, other = direct.add_source(customers(), server=server), server.new_database()
        direct.launch(BY_TOWN, max_lag="3s").stop()
        until(lambda: not source.value("select bool_or(active) from pg_replication_slots"))
        source.run("select pg_drop_replication_slot(slot_name) from pg_replication_slots")
        other.run("begin; create table t (n int); prepare transaction 'forgotten'")
        direct.start()
        cause = only_cause(direct, "lock")
        assert other.name in cause["message"] and "ROLLBACK PREPARED 'forgotten'" in cause["remedy"]
        other.run("rollback prepared 'forgotten'")
        assert_indexes(direct, BY_TOWN_QUERY)


def test_a_stopped_daemon_is_one_problem_for_all_sources(direct):
    for name in ("eu", "us"):
        direct.add_source(customers(), name)
    direct.launch(BY_TOWN, max_lag="1s").stop()
    until(lambda: len(direct.status()["problems"]) == 3)
    assert "No other source has a relay" in only_cause(direct, "no_relay")["message"]


def test_a_remedy_with_dots_stays_whole(direct):
    direct.capture = "trigger"
    source = direct.add_source(customers())
    direct.launch(BY_TOWN)
    source.run("alter table customers set unlogged")
    cause = only_cause(direct, "invalid")
    assert cause["remedy"].startswith("Run ALTER TABLE") and "ALTER TABLE" not in cause["message"]


@pytest.mark.slow
def test_a_broker_that_is_lost_mid_run_is_the_only_problem_and_nothing_is_lost(deploy):
    with contextlib.closing(Broker()) as broker, deploy(broker) as site:
        eu, us = site.add_source(customers(), "eu"), site.add_source(customers(), "us")
        site.launch(BY_TOWN, max_lag="5s", max_outbox=200)
        broker.crash()
        eu.run("update customers set town = 'waiting' where id <= 170")
        us.run("delete from customers where id < 9")
        cause = only_cause(site, "broker")
        assert broker.address in cause["message"] and "Kafka" in cause["detail"]
        assert {"outbox", "lag"} <= {problem["kind"] for problem in site.status()["problems"]}
        until(lambda: "no_relay" in {problem["kind"] for problem in site.status()["problems"]})
        only_cause(site, "broker")
        broker.start()
        assert_recovers_with_no_remedy(site, ended={"broker"})
        assert_indexes(site, BY_TOWN_QUERY)


@pytest.mark.slow
def test_a_relay_goes_on_at_the_rate_of_a_producer_quota(brokered):
    source = brokered.add_source(customers(rows=1))
    brokered.kafka.limit_producer(brokered.prefix, bytes_per_second=256 << 10)
    properties = {"bootstrap.servers": brokered.kafka.address, "client.id": brokered.prefix, "compression.type": "none"}
    daemon = brokered.launch(BY_TOWN, kafka={"properties": properties})
    source.run(f"insert into customers (id, town, email) select n, 'town', n || {noise(1500)} "
               "from generate_series(2, 5000) n")
    brokered.wait(seconds=240)
    assert_indexes(brokered, BY_TOWN_QUERY)
    assert "goes on at the quota's rate" in daemon.log
