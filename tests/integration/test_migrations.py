"""The application's migrations always succeed, and so do its writes. The index heals, or says that it is invalid."""

import dataclasses

import pytest

from support.cases import PARTITIONED, PLAIN, ROWS, Case, assert_case, case_session, launch_cases
from support.indexes import assert_invalid, index_field

pytestmark = pytest.mark.xdist_group("migrations")

WITH_ENUM = """create type place as enum ('town 0', 'town 1', 'town 2', 'moved');
               create table t (id int primary key, town place, n int);""" + ROWS.replace(
                   "'town ' || i % 3", "('town ' || i % 3)::place")
FILLED_TWIN = "create table twin (like t including all); insert into twin values (1000, 'twin', 1), (1001, null, 2);"
EVERY_TRIGGER = """do $$ declare name text; begin
    for name in select tgname from pg_trigger where tgrelid = 't'::regclass loop execute format('{}', name, md5(name));
    end loop;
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
    "columns_swapped": Case("alter table t rename town to x; alter table t rename spare to town; "
                            "alter table t rename x to spare"),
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
    "triggers_renamed": Case(EVERY_TRIGGER.format("alter trigger %I on t rename to %I") + "update t set n = 0"),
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


@pytest.mark.parametrize("name", HEALING)
def test_the_index_heals(cases, name, application):
    with case_session(cases, name) as migration:
        HEALING[name].run(migration)
    application.run("update t set town = 'moved' where id = 2; delete from t where id = 3")
    assert_case(cases, name)
    application.run("insert into t (id, town) values (-1, 'moved'); update t set n = -1 where id = 4")
    assert_case(cases, name)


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
