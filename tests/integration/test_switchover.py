"""A server that is made read-only is left for a writable one, and a default that was always read-only is overridden."""

import contextlib
import re

import pytest

from support.indexes import assert_indexes, await_entry
from support.postgres import ADMIN, FOR_WAL, OWNER, Postgres
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until

FENCES = {"server": ["alter system set default_transaction_read_only = on", "select pg_reload_conf()"],
          "database": ["alter database db0 set default_transaction_read_only = on"]}


def await_replay(primary, standby):
    written = primary.admin("select pg_current_wal_lsn()")[0][0]
    until(lambda: standby.admin(f"select pg_last_wal_replay_lsn() >= '{written}'")[0][0])


@pytest.mark.parametrize("role, fence", [
    ("source", "server"), pytest.param("store", "server", marks=pytest.mark.slow),
    pytest.param("source", "database", marks=pytest.mark.slow),
    pytest.param("store", "database", marks=pytest.mark.slow)])
def test_the_daemon_leaves_an_old_primary_that_keeps_running(site, role, fence):
    with contextlib.closing(Postgres()) as old, contextlib.closing(Postgres(standby_of=old)) as new:
        source = site.add_source(customers(), server=old if role == "source" else None)
        store = site.add_store(server=old if role == "store" else None)
        switched = source if role == "source" else store
        site.write_file(BY_TOWN)
        both = switched.url().replace("/db0", f",127.0.0.1:{new.port}/db0?target_session_attrs=read-write")
        site.file.write_text(site.file.read_text().replace(switched.url(), both))
        site.command("apply")
        site.start()
        site.wait()

        await_replay(old, new)
        new.program("pg_ctl", "promote", "--pgdata", new.data)
        for statement in FENCES[fence]:
            old.admin(statement)
        switched.server = new
        source.run("update customers set town = 'switched' where id < 9")
        await_entry(site, "by_town", "town = 'switched'")
        assert_indexes(site, BY_TOWN_QUERY)
        until(lambda: not old.admin("select from pg_stat_activity where application_name in "
                                    "('outdex relay', 'outdex lease', 'outdex maintenance')"))
        assert site.dead_letters() == 0


@pytest.mark.parametrize("is_listed", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_slot_on_a_demoted_primary_is_dropped_or_reported(direct, is_listed):
    with contextlib.closing(Postgres(**FOR_WAL)) as old, contextlib.closing(Postgres(standby_of=old, **FOR_WAL)) as new:
        direct.capture = "wal"
        source = direct.add_source(customers(), server=old)
        direct.write_file(BY_TOWN)
        if is_listed:
            both = source.url().replace("/db0", f",127.0.0.1:{new.port}/db0?target_session_attrs=read-write")
            direct.file.write_text(direct.file.read_text().replace(source.url(), both))
        direct.command("apply")
        daemon = direct.start()
        direct.wait()

        await_replay(old, new)
        old.stop()
        new.program("pg_ctl", "promote", "--pgdata", new.data)
        source.server = new
        if not is_listed:
            daemon.stop()
            direct.apply(BY_TOWN, "--take-over")
            direct.start()
        notice, = until(lambda: direct.status()["notices"])
        assert "former primary" in notice["message"]

        (old.data / "standby.signal").touch()
        old.configure(primary_conninfo=new.database("postgres").url(ADMIN))
        old.start()
        if not is_listed:
            on_standby, on_primary = re.findall("`(.*?)`", notice["remedy"])
            old.database(source.name).run(on_standby)
            source.run(on_primary)
        until(lambda: not old.admin("select from pg_replication_slots") and not direct.status()["notices"], 120)
        source.run("update customers set town = 'switched' where id < 9")
        assert_indexes(direct, BY_TOWN_QUERY)


def test_a_role_that_is_read_only_by_default_works(direct):
    source = direct.add_source(customers())
    for database in (source, direct.store):
        direct.postgres.admin(f"alter role {OWNER} in database {database.name} set default_transaction_read_only = on")
    direct.launch(BY_TOWN)
    source.run("begin read write; update customers set town = 'changed' where id < 9; commit")
    assert_indexes(direct, BY_TOWN_QUERY)
