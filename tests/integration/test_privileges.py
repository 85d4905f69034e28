"""A role learns and gains nothing through outdex, and `run` needs less than `apply`."""

import psycopg2
import pytest

from support.cases import PARTITIONED
from support.databases import new_role
from support.indexes import assert_indexes, parked
from support.postgres import ADMIN, OWNER
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers, noise
from support.waiting import until

pytestmark = pytest.mark.slow_with_kafka

OPEN_RELATIONS = """
    select relname from pg_class where relnamespace = 'outdex'::regnamespace and case relkind
        when 'S' then has_sequence_privilege(oid, 'usage, select, update')
        else has_table_privilege(oid, 'select, insert, update, delete, truncate, trigger') end"""
OPEN_FUNCTIONS = """select proname from pg_proc where pronamespace = 'outdex'::regnamespace
                    and has_function_privilege(oid, 'execute') order by 1"""


def start_as(site, role):
    """Commands go on as the owner."""
    owners_file, site.file = site.file, site.directory / "runner.yaml"
    site.file.write_text(owners_file.read_text().replace(f"//{OWNER}@", f"//{role}@"))
    daemon = site.start()
    site.file = owners_file
    return daemon


@pytest.mark.parametrize("generous_defaults", [False, True])
def test_a_stranger_learns_nothing(direct, postgres, generous_defaults):
    stranger = new_role(postgres)
    source = direct.add_source(customers(5) + "update customers set town = 'confidential'")
    if generous_defaults:
        for database in (source, direct.store):
            database.run(";".join(f"alter default privileges grant all on {kind} to {stranger}"
                                  for kind in ("tables", "sequences", "functions", "schemas")))
    direct.launch({"by_number": {"table": "customers", "compute": {"number": "town::int"}, "key": "number"}})
    assert "confidential" in parked(direct)["by_number", 1]

    assert source.run(OPEN_RELATIONS, role=stranger) == []
    assert source.run(OPEN_FUNCTIONS, role=stranger) == [("token",)]
    assert direct.store.run(OPEN_RELATIONS, role=stranger) == [("indexes",)]
    assert direct.store.run(OPEN_FUNCTIONS, role=stranger) == [
        ("partition_key",), ("row_key",), ("store_for",), ("wait",)]
    assert "confidential" not in str(direct.store.run("table outdex.indexes", role=stranger))
    for database in (source, direct.store):
        assert not database.value("select has_schema_privilege('outdex', 'create')", role=stranger)
    if not generous_defaults:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            direct.store.run("table by_number", role=stranger)


def test_a_writers_own_functions_never_run_with_our_rights(direct, postgres):
    writer = new_role(postgres)
    source = direct.add_source(customers(5) + f"grant insert on customers to {writer}")
    direct.launch(BY_TOWN)
    for database in (source, direct.store):
        database.run(f"create schema own authorization {writer}", role=ADMIN)
    decoys = """
        set search_path = own, pg_catalog, public;
        create function trap(text, text) returns boolean language plpgsql as $$ begin raise 'ran'; end $$;
        create function clock_timestamp() returns timestamptz language plpgsql as $$ begin raise 'ran'; end $$;
        create operator = (function = trap, leftarg = text, rightarg = text);
        create operator <> (function = trap, leftarg = text, rightarg = text);
        create temporary table text (); create temporary table outbox ();"""
    token = source.value(decoys + "insert into customers (id, town) values (9, 'Bern'); select outdex.token()",
                         role=writer)
    assert direct.store.value(decoys + "select outdex.wait('by_town', %s, '60s')", token, role=writer)
    assert_indexes(direct, BY_TOWN_QUERY)


def test_run_needs_only_grant_run_and_select(site, postgres):
    runner = new_role(postgres)
    source = site.add_source(customers() + f"grant select on customers to {runner}")
    site.apply(BY_TOWN)
    for database in (source, site.store):
        database.run("select outdex.grant_run(%s)", runner)
    start_as(site, runner)
    for change in ("select", "delete from customers where id < 9",
                   "alter table customers disable trigger user; update customers set town = 'unseen'",
                   "truncate customers; insert into customers (id, town) values (1, 'a'), (2, 'b')"):
        source.run(change)
        assert_indexes(site, BY_TOWN_QUERY)

    source.run(f"update customers set town = {noise(10000)} where id = 1")
    site.command("rebuild", "by_town")
    site.apply(BY_TOWN | {"by_name": {"table": "customers", "key": "last_name", "hash_partitions": 2}})
    assert_indexes(site, {"by_name": "select last_name, id from customers"})
    assert set(parked(site)) == {("by_town", 1)}
    assert site.store.run("select distinct tableowner from pg_tables where schemaname = 'public'") == [(OWNER,)]
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        source.run("delete from customers", role=runner)


def test_a_lost_right_to_read_is_an_outage_and_not_a_delete(direct, postgres):
    runner = new_role(postgres)
    source = direct.add_source(customers() + f"grant select on customers to {runner}")
    direct.apply(BY_TOWN)
    for database in (source, direct.store):
        database.run("select outdex.grant_run(%s)", runner)
    start_as(direct, runner)
    direct.wait()
    for loss, cure in ((f"revoke select on customers from {runner}", f"grant select on customers to {runner}"),
                       ("alter table customers enable row level security",
                        "alter table customers disable row level security")):
        source.run(f"{loss}; update customers set town = town || '+'")
        direct.command("wait", "--timeout", "1s", expect=1)
        assert direct.store.value("select count(*) from by_town") == 200
        assert direct.dead_letters() == 0
        source.run(cure)
        assert_indexes(direct, BY_TOWN_QUERY)


def test_a_tables_owner_can_still_migrate_it_when_another_role_applied(direct, postgres):
    team = new_role(postgres)
    postgres.admin(f"grant {team} to {OWNER}")
    source = direct.add_source(f"grant create on schema public to {team}")
    source.run(PARTITIONED, role=team)
    direct.launch({"by_town": {"table": "t", "key": "town"}})
    source.run("create table top partition of t default; insert into t values (5000, 'top'); truncate low", role=team)
    assert_indexes(direct, {"by_town": "select town, id from t"})


def test_a_table_that_is_given_away_stays_writable(direct, postgres):
    heir = new_role(postgres)
    source = direct.add_source(PARTITIONED + f"grant create on schema public to {heir}")
    direct.launch({"by_town": {"table": "t", "key": "town"}})
    source.run(";".join(f"alter table {table} owner to {heir}" for table in ("t", "low", "high")), role=ADMIN)
    source.run("update t set town = 'inherited'; truncate low", role=heir)
    direct.command("wait", "--timeout", "1s", expect=1)

    postgres.admin(f"grant {heir} to {OWNER}")
    until(lambda: direct.command("wait", expect=None).returncode == 0)
    source.run("create table top partition of t default; insert into t values (5000, 'top')", role=heir)
    assert_indexes(direct, {"by_town": "select town, id from t"})
