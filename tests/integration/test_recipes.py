"""The recipes of docs/runbook.md, step by step, with what that page says that readers see meanwhile."""

import contextlib
import shutil

import psycopg2.errors
import pytest

from support.indexes import assert_indexes, index_field
from support.postgres import ADMIN, FOR_WAL, Postgres, binaries
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import meanwhile, until

FORGET_OUTDEX = "drop schema outdex cascade; drop publication if exists outdex"
DROP_SLOT = ("select pg_drop_replication_slot(slot_name) from pg_replication_slots "
             "where database = current_database() and slot_name like 'outdex\\_%'")


def every_customer_is_found(site, count=200):
    def check():
        assert site.store.value("select count(distinct id) from by_town") == count
    return meanwhile(check, pause=0.02)


def sources_of(site, customer):
    return [name for name, in site.store.run("select _source from by_town where id = %s order by 1", customer)]


def restore_dump(origin, copy, *options):
    """Returns the copy."""
    dump = origin.server.directory / f"{origin.name}.dump"
    origin.server.program("pg_dump", "--format=custom", "--file", dump, *options, origin.url(ADMIN))
    copy.server.program("pg_restore", "--dbname", copy.url(ADMIN), dump)
    return copy


def drop_slot(source):
    until(lambda: not source.value("select count(*) from pg_replication_slots "
                                   "where active and database = current_database()"))
    source.run(DROP_SLOT)


@pytest.mark.slow
def test_move_a_customer_and_retire_a_shard(site):
    eu, us = site.add_source(customers(), "eu"), site.add_source(customers(rows=0), "us")
    site.launch(BY_TOWN)

    def move(condition):
        for row, in eu.run(f"select c::text from customers c where {condition}"):
            us.run("insert into customers select (%s::customers).*", row)
        site.wait()
        assert sources_of(site, eu.value(f"select min(id) from customers where {condition}")) == ["eu", "us"]

    with every_customer_is_found(site):
        move("id = 7")
        eu.run("delete from customers where id = 7")
        assert_indexes(site, BY_TOWN_QUERY)
        assert sources_of(site, 7) == ["us"]

        move("true")
        del site.sources["eu"]
        site.apply(BY_TOWN, "--prune")
        until(lambda: sources_of(site, 8) == ["us"])
        assert_indexes(site, BY_TOWN_QUERY)
    eu.run(FORGET_OUTDEX)
    eu.run("update customers set town = 'retired'")
    until(lambda: site.status()["healthy"])


@pytest.mark.either_capture
def test_split_a_shard(site):
    old = site.add_source(customers(), "eu")
    site.launch(BY_TOWN)
    with every_customer_is_found(site):
        new = restore_dump(old, site.postgres.new_database())
        new.run(FORGET_OUTDEX + "; delete from customers where id <= 100")
        site.sources["north"] = new
        site.apply(BY_TOWN)
        until(lambda: site.status()["sources"]["north"]["relayed"])
        site.wait()
        assert sources_of(site, 150) == ["eu", "north"]
        old.run("delete from customers where id > 100")
        assert_indexes(site, BY_TOWN_QUERY)
    assert sources_of(site, 150) == ["north"]


@pytest.mark.slow_variants
@pytest.mark.parametrize("capture", ["wal", "trigger"])
def test_cut_over_to_a_logical_replica(site, capture):
    with contextlib.closing(Postgres(**FOR_WAL)) as first, contextlib.closing(Postgres(**FOR_WAL)) as second:
        site.capture = capture
        old = site.add_source(customers(), server=first)
        daemon = site.launch(BY_TOWN)
        with every_customer_is_found(site):
            new = restore_dump(old, second.new_database(), "--schema-only")
            new.run(FORGET_OUTDEX)
            old.run("create publication move for table customers")
            new.run(f"create subscription move connection '{old.url(ADMIN)}' publication move", role=ADMIN)
            old.run("update customers set town = 'last write' where id = 1")
            until(lambda: new.run("select town from customers where id = 1") == [("last write",)])

            daemon.stop()
            new.run("drop subscription move", role=ADMIN)
            site.sources["main"] = new
            site.apply(BY_TOWN, "--take-over")
            new.run("update customers set town = 'first write' where id = 2")
            site.start()
            assert_indexes(site, BY_TOWN_QUERY)
        drop_slot(old)
        assert old.value("select count(*) from pg_replication_slots") == 0


def upgrade(server):
    """Runs pg_upgrade into a new data directory, which then answers at the same address."""
    upgraded = server.directory / "upgraded"
    server.stop()
    server.program("initdb", "--pgdata", upgraded, "--username", ADMIN, "--auth=trust", "--encoding=UTF8",
                   "--locale=C.UTF-8", "--no-sync")
    shutil.copy(server.data / "postgresql.conf", upgraded)
    server.program("pg_upgrade", "--old-bindir", binaries(), "--new-bindir", binaries(), "--old-datadir", server.data,
                   "--new-datadir", upgraded, "--username", ADMIN, "--old-port", str(server.port), "--new-port",
                   str(server.port), "--link")
    server.data = upgraded
    server.start()


@pytest.mark.slow
@pytest.mark.parametrize("role, capture", [("store", "trigger"), ("store", "wal"), ("source", "trigger"),
                                           ("source", "wal")])
def test_pg_upgrade(site, role, capture):
    with contextlib.closing(Postgres(**FOR_WAL)) as first, contextlib.closing(Postgres(**FOR_WAL)) as second:
        site.capture = capture
        source = site.add_source(customers(), server=first)
        site.add_store(server=second)
        daemon = site.launch(BY_TOWN)
        daemon.stop()
        source.run("update customers set town = 'unsent' where id < 9; delete from customers where id = 10")
        if role == "source":
            drop_slot(source)
        upgrade(first if role == "source" else second)
        assert site.store.value("select count(*) from by_town") == 200

        source.run("update customers set town = 'upgraded' where id = 20")
        site.command("apply")
        site.start()
        assert_indexes(site, BY_TOWN_QUERY)
        site.command("verify")


def test_drop_a_database_that_has_a_slot(direct):
    with contextlib.closing(Postgres(**FOR_WAL)) as server:
        direct.capture = "wal"
        source = direct.add_source(customers(), server=server)
        daemon = direct.launch(BY_TOWN)
        with pytest.raises(psycopg2.errors.ObjectInUse):
            server.admin(f"drop database {source.name} with (force)")
        daemon.stop()
        drop_slot(source)
        server.admin(f"drop database {source.name} with (force)")


def test_recover_from_losing_the_store(site):
    source = site.add_source(customers())
    daemon = site.launch(BY_TOWN)
    site.postgres.admin(f"drop database {site.store.name} with (force)")
    source.run("update customers set town = 'meanwhile' where id < 9; delete from customers where id = 10")

    daemon.stop()
    site.add_store()
    site.apply(BY_TOWN, "--take-over")
    assert index_field(site, "by_town", "state") == "building" and site.store.run("table by_town") == []
    site.start()
    assert_indexes(site, BY_TOWN_QUERY)
    assert index_field(site, "by_town", "state") == "ready"
