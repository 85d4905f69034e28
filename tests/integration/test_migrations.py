"""The application's migrations always succeed, and so do its writes. The index heals, or says that it is invalid."""

import dataclasses

import pytest

from support.cases import PARTITIONED, PLAIN, ROWS, Case, assert_case, case_session, launch_cases
from support.databases import column_types
from support.indexes import assert_indexes, assert_invalid, index_field
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers, traffic
from support.waiting import meanwhile

shared = pytest.mark.xdist_group("migrations")
WITH_ENUM = """create type place as enum ('town 0', 'town 1', 'town 2', 'moved');
               create table t (id int primary key, town place, n int);""" + ROWS.replace(
                   "'town ' || i % 3", "('town ' || i % 3)::place")
FILLED_TWIN = "create table twin (like t including all); insert into twin values (1000, 'twin', 1), (1001, null, 2);"
SWAP_COLUMNS = "alter table t rename town to x; alter table t rename spare to town; alter table t rename x to spare;"
EVERY_TRIGGER = """do $$ declare name text; begin
    for name in select tgname from pg_trigger where tgrelid = 't'::regclass loop execute format('{}', name); end loop;
    end $$;"""

HEALING = {
    "column_added": Case("alter table t add extra int default 1"),
    "rewritten_for_a_default": Case("alter table t add extra float default random()"),
    "other_column_renamed": Case("alter table t rename spare to other"),
    "other_column_dropped": Case("alter table t drop spare"),
    "other_column_retyped": Case("alter table t alter spare type json using '1'"),
    "values_rewritten": Case("alter table t alter n type int using -n"),
    "keys_rewritten": Case("alter table t alter id type int using id + 1"),
    "retyped_and_back": Case("alter table t alter n type text; update t set n = '7'; "
                             "alter table t alter n type int using n::int"),
    "columns_swapped": Case(SWAP_COLUMNS),
    "columns_swapped_and_back": Case(SWAP_COLUMNS + "update t set spare = 'unseen';" + SWAP_COLUMNS),
    "column_replaced": Case("alter table t drop town; alter table t add town text default 'everywhere'"),
    "renamed_and_back": Case("alter table t rename town to x; update t set x = 'unseen'; "
                             "alter table t rename x to town"),
    "table_renamed_and_back": Case("alter table t rename to u; delete from u where id = 9; alter table u rename to t"),
    "table_swapped": Case(FILLED_TWIN + "alter table t rename to old; alter table twin rename to t"),
    "table_recreated": Case("drop table t;" + PLAIN + "delete from t where id > 9"),
    "table_partitioned": Case("alter table t rename to old; create table t (like old including all) "
                              "partition by range (id); alter table t attach partition old default"),
    "primary_key_replaced": Case(["create unique index concurrently other on t (id)",
                                  "alter table t drop constraint t_pkey, add primary key using index other"]),
    "maintained": Case(["vacuum full t", "cluster t using t_pkey", "reindex table concurrently t"]),
    "unlogged_for_a_load": Case("alter table t set unlogged; update t set n = 0; alter table t set logged"),
    "triggers_off_for_a_moment": Case("alter table t disable trigger user; update t set n = 0; "
                                      "alter table t enable trigger user"),
    "triggers_off_and_restored": Case("alter table t disable trigger user; update t set n = 0;"
                                      + EVERY_TRIGGER.format("alter table t enable always trigger %I")),
    "triggers_left_off": Case("alter table t disable trigger user; update t set n = 0"),
    "triggers_dropped": Case(EVERY_TRIGGER.format("drop trigger %I on t") + "update t set n = 0"),
    "triggers_renamed": Case(EVERY_TRIGGER.format("alter trigger %I on t rename to mine") + "update t set n = 0"),
    "row_security_for_others": Case("alter table t enable row level security"),
    "enum_label_renamed": Case("alter type place rename value 'town 1' to 'renamed'", WITH_ENUM),
    "enum_label_added": Case(["alter type place add value 'new'", "update t set town = 'new' where id = 9"], WITH_ENUM),
    "enum_replaced": Case("create type place2 as enum ('town 0', 'town 1', 'town 2', 'moved'); "
                          "alter table t alter town type place2 using town::text::place2; drop type place", WITH_ENUM),
    "identity_type_renamed": Case("alter type place rename to locality",
                                  WITH_ENUM + "alter table t alter town set default 'moved',"
                                  "drop constraint t_pkey, add primary key (id, town)"),
    "partition_created": Case("create table top partition of t default; insert into t values (5000, 'top')",
                              PARTITIONED),
    "partition_attached": Case(FILLED_TWIN + "alter table t attach partition twin default", PARTITIONED),
    "reordered_partition_attached": Case(
        "create table twin (spare text, n int, town text, id int not null); insert into twin values ('', 1, 'a', 1000);"
        "alter table t attach partition twin default; update twin set town = 'b'", PARTITIONED),
    "partition_subdivided": Case("create table top partition of t default partition by list (id); "
                                 "create table leaf partition of top default; insert into leaf values (5000, 'leaf')",
                                 PARTITIONED),
    "partition_detached": Case("alter table t detach partition high; update high set n = 0", PARTITIONED),
    "partition_detached_concurrently": Case("alter table t detach partition high concurrently", PARTITIONED),
    "partition_edited_while_detached": Case("alter table t detach partition high; update high set n = 0; "
                                            "alter table t attach partition high default", PARTITIONED),
    "partition_truncated": Case("truncate high", PARTITIONED),
    "partition_dropped": Case("drop table high", PARTITIONED),
    "partition_triggers_off": Case("alter table high disable trigger user; update t set n = 0", PARTITIONED),
}


@dataclasses.dataclass
class Breakage(Case):
    cause: str = ""
    write: str = "update t set n = n + 1; delete from t where n = 5"
    cure: str = ""


BREAKING = {
    "key_renamed": Breakage("alter table t rename town to city", cause="town",
                            cure="alter table t rename city to town"),
    "key_dropped": Breakage("alter table t drop town", cause="town", cure="alter table t add town text default 'x'"),
    "identity_renamed": Breakage("alter table t rename id to no", cause="id", cure="alter table t rename no to id"),
    "identity_not_unique": Breakage(
        "alter table t drop constraint t_pkey", cause="unique", write="insert into t values (1, 'twin', -1)",
        cure="delete from t where n = -1; alter table t add primary key (id)"),
    "table_renamed": Breakage("alter table t rename to u", cause="does not exist", write="delete from u where id < 9",
                              cure="alter table u rename to t"),
    "table_moved": Breakage("alter table t set schema public", cause="does not exist",
                            write="update public.t set n = 0", cure="alter table public.t set schema table_moved"),
    "table_dropped": Breakage("drop table t", cause="does not exist", write="select",
                              cure=PLAIN + "update t set n = 0"),
    "table_now_a_view": Breakage("alter table t rename to u; create view t as table u", cause="view",
                                 cure="drop view t; alter table u rename to t"),
    "left_unlogged": Breakage("alter table t set unlogged", cause="unlogged", cure="alter table t set logged"),
    "child_added": Breakage("create table child () inherits (t); insert into child values (1, 'twin')",
                            cause="inheritance", cure="drop table child"),
    "row_security_forced": Breakage(
        "alter table t enable row level security, force row level security; create policy p on t using (id < 9)",
        cause="security", cure="alter table t no force row level security"),
}


def assert_exact_or_invalid(site, queries, cause):
    if site.command("wait", "--timeout", "60s", expect=None).returncode == 0:
        assert_indexes(site, queries)
    else:
        assert_invalid(site, *queries, cause)


@pytest.fixture(scope="module")
def cases(deploy):
    with deploy() as site:
        launch_cases(site, HEALING | BREAKING | {"bystander": Case("")})
        yield site


@pytest.fixture
def application(cases, name):
    """A connection that has compiled our trigger function before the migration."""
    with case_session(cases, name) as session:
        session.run("insert into t (id) values (99); update t set n = 1 where id = 99; delete from t where id = 99")
        assert_case(cases, name)
        yield session


@shared
@pytest.mark.parametrize("name", HEALING)
def test_the_index_heals(cases, name, application):
    with case_session(cases, name) as migration:
        HEALING[name].run(migration)
    application.run("update t set town = 'moved' where id = 2; delete from t where id = 3")
    assert_case(cases, name)
    application.run("insert into t (id, town) values (-1, 'moved'); update t set n = -1 where id = 4")
    assert_case(cases, name)


@shared
@pytest.mark.parametrize("name", BREAKING)
def test_the_index_is_invalid_until_the_migration_is_undone(cases, name, application):
    breakage = BREAKING[name]
    with case_session(cases, name) as migration:
        breakage.run(migration)
        application.run(breakage.write + "; update bystander.t set n = n + 1")
        assert_invalid(cases, name, breakage.cause)
        assert_case(cases, "bystander")
        migration.run(breakage.cure)
    assert_case(cases, name)
    assert index_field(cases, name, "state") == "ready"


@pytest.mark.sanitize
def test_a_renamed_column_stops_only_its_own_index_until_the_file_follows(site):
    source = site.add_source(customers())
    by_name = {"by_name": {"table": "customers", "key": "last_name"}}
    site.launch(BY_TOWN | by_name)
    with source.session() as application:
        application.run("update customers set town = 'before' where id = 1")
        source.run("alter table customers rename town to city")
        application.run("update customers set city = 'after', last_name = 'after' where id < 9; "
                        "delete from customers where id = 20")
    assert_invalid(site, "by_town", "town")
    assert_indexes(site, {"by_name": "select last_name, id from customers"})

    site.apply(by_name | {"by_town": {"table": "customers", "key": "city"}})
    assert_indexes(site, {"by_town": "select city, id from customers",
                          "by_name": "select last_name, id from customers"})


@pytest.mark.parametrize("mode, column, new_type, value", [
    ("direct", "id", "text", "'not a number'"), ("direct", "town", "varchar(30)", "repeat('x', 30)"),
    ("brokered", "id", "bigint", "5000000000"), ("brokered", "email", "jsonb using to_jsonb(email)", "'[1]'")])
def test_a_retyped_column_is_never_silently_wrong_and_apply_follows_it(request, mode, column, new_type, value):
    site = request.getfixturevalue(mode)
    source = site.add_source(customers(50) + "alter table customers alter town type varchar(8)")
    site.launch(BY_TOWN)
    with source.session() as application:
        application.run("update customers set town = 'before' where email ~ '^1@'")
        source.run(f"alter table customers alter {column} type {new_type}")
        application.run(f"update customers set {column} = {value} where password = 'hash of 2';"
                        "delete from customers where password = 'hash of 3'")
    assert_exact_or_invalid(site, BY_TOWN_QUERY, column)

    site.command("apply")
    assert_indexes(site, BY_TOWN_QUERY)
    assert column_types(site.store, "by_town")[column] == column_types(source, "customers")[column]
    assert site.dead_letters() == 0


def test_a_full_copy_gains_a_new_column_with_apply(direct):
    source = direct.add_source(customers(20))
    direct.launch({"whole": {"table": "customers", "key": "town", "include": "all"}})
    source.run("alter table customers add score int default 7; update customers set score = id where id < 5")
    direct.wait()
    direct.command("apply")
    assert_indexes(direct, {"whole": "select * from customers"})


def test_migrations_while_no_daemon_runs(direct):
    source = direct.add_source(customers())
    direct.launch(BY_TOWN).stop()
    source.run("update customers set town = 'a' where id < 9; alter table customers rename id to no; "
               "delete from customers where no < 5; alter table customers rename no to id")
    direct.start()
    assert_indexes(direct, BY_TOWN_QUERY)


def test_a_migration_of_two_tables_is_never_a_deadlock_victim(direct):
    source = direct.add_source(customers(2000) + "create table notes (id int primary key, body text)")
    direct.launch(BY_TOWN | {"by_note": {"table": "customers", "key": "note"}}, tables={"customers": {
        "derive": {"note": "(select body from notes where notes.id = customers.id)"},
        "watch": {"notes": "select changed.id"}}})
    with source.session() as migration, meanwhile(traffic(source)):
        for first, second in [("notes", "customers"), ("customers", "notes")] * 3:
            migration.run(f"begin; alter table {first} add extra float default random(); select pg_sleep(0.2); "
                          f"alter table {second} add extra int; commit")
            migration.run("alter table customers drop extra; alter table notes drop extra")
    assert_indexes(direct, BY_TOWN_QUERY)


def test_a_long_migration_of_one_table_holds_up_no_other(site):
    source = site.add_source(customers() + PLAIN)
    site.launch(BY_TOWN | {"other": {"table": "t", "key": "town"}}).stop()
    source.run("update customers set town = 'before the lock'")
    with source.session() as migration:
        migration.run("begin; alter table customers add extra int")
        site.start()
        for step in range(2):
            source.run(f"update t set town = '{step}'")
            assert_indexes(site, {"other": "select town, id from t"})
        site.command("wait", "by_town", "--timeout", "200ms", expect=1)
        migration.run("commit")
    assert_indexes(site, BY_TOWN_QUERY)


def test_routine_migrations_cost_no_resync(direct):
    source = direct.add_source(PARTITIONED)
    direct.launch({"by_town": {"table": "t", "key": "town"}})
    before = direct.store.run("select id, _version from by_town order by id")
    for change in ("alter table t add extra int default 1, drop spare", "create index on t (town)", "vacuum analyze t",
                   "grant select (town) on t to public", "comment on column t.town is 'where'",
                   "alter table t alter town set not null, alter town set default '', alter town set statistics 9",
                   "create table top partition of t default", "reindex table t"):
        source.run(change)
        direct.wait()
        assert direct.store.run("select id, _version from by_town order by id") == before, change


def test_apply_follows_a_new_primary_key(direct):
    source = direct.add_source(customers(20))
    direct.launch(BY_TOWN)
    source.run("alter table customers drop constraint customers_pkey, add primary key (id, last_name);"
               "insert into customers (id, last_name) values (1, 'twin')")
    assert_invalid(direct, "by_town", "unique")
    direct.command("apply")
    assert_indexes(direct, {"by_town": "select town, email, id, last_name from customers"})


def test_a_new_collation_that_changes_what_a_condition_means(direct):
    source = direct.add_source(PLAIN + "update t set town = 'Zug' where id = 1")
    direct.launch({"early": {"table": "t", "key": "town", "where": "town < 'm'"}})
    source.run('alter table t alter town type text collate "en-x-icu"')
    query = {"early": "select town, id from t where town < 'm'"}
    assert_exact_or_invalid(direct, query, "town")
    direct.command("apply")
    assert_indexes(direct, query)


def test_an_outbox_that_someone_truncated(direct):
    source = direct.add_source(customers(20))
    direct.launch(BY_TOWN).stop()
    source.run("delete from customers where id < 9; truncate outdex.outbox")
    direct.start()
    assert_indexes(direct, BY_TOWN_QUERY)
