"""What PostgreSQL 17 and 18 added. tests/versions.sh runs these, since older servers skip them."""

import pytest

from support.indexes import assert_indexes, assert_invalid
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers

PRICES = """
    create table shops (id int primary key, name text, label text generated always as (upper(name)) virtual);
    insert into shops values (1, 'north'), (2, 'south');
    create table t (id int primary key, shop int, net int, gross int generated always as (net * 2) virtual,
                    owner int generated always as (shop + 0) virtual);
    insert into t select n, n % 2 + 1, n from generate_series(1, 20) n;"""
LOOSE = "create table t (code int unique, town text); insert into t values (1, 'a'), (2, 'b');"
BY_CODE = {"indexes": {"by_town": {"table": "t", "key": "town"}}, "tables": {"t": {"identity": "code"}}}


def since(version):
    @pytest.fixture
    def site(postgres, request):
        if int(postgres.admin("show server_version_num")[0][0]) < version * 10000:
            pytest.skip(f"needs PostgreSQL {version}")
        return request.getfixturevalue("direct")
    return site


on_17, on_18 = since(17), since(18)


def test_a_transaction_timeout_does_not_end_our_work(on_17):
    source = on_17.add_source(customers(3) + "create function slowly(text) returns text immutable language sql "
                                             "as 'select $1 from pg_sleep(0.3)'")
    with source.session() as application, on_17.store.session() as reader:
        for session, database in ((application, source), (reader, on_17.store)):
            session.run(f"alter role current_user in database {database.name} set transaction_timeout = '200ms'")
        on_17.launch({"by_town": {"table": "customers", "key": "late", "include": "email"}},
                     tables={"customers": {"derive": {"late": "slowly(town)"}}})
        application.run("update customers set town = 'moved'")
        assert_indexes(on_17, {"by_town": "select town as late, email, id from customers"})


def test_a_stored_column_gets_a_new_expression(on_17):
    source = on_17.add_source(customers() + "alter table customers drop email, add email text "
                                            "generated always as (lower(town)) stored")
    on_17.launch(BY_TOWN)
    source.run("alter table customers alter email set expression as (upper(town))")
    assert_indexes(on_17, BY_TOWN_QUERY)


def test_virtual_columns_follow_their_rows_and_their_expressions(on_18):
    source = on_18.add_source(PRICES + "create view labels as select id, label from shops")
    derived = {"label": "select label from shops where shops.id = t.shop",
               "viewed": "select label from labels where labels.id = t.shop"}
    on_18.launch({"by_gross": {"table": "t", "key": "gross", "include": list(derived)}},
                 tables={"t": {"derive": derived, "watch": {"shops": "select id from t where owner = changed.id"}}})
    for change in ("update t set net = -net where id < 5", "update shops set name = 'west' where id = 1",
                   "alter table t alter gross set expression as (net * 3 + shop)",
                   "update t set shop = 1 where id > 15",
                   "alter table shops alter label set expression as (name || '!')"):
        source.run(change)
        assert_indexes(on_18, {"by_gross": "select gross, label, label as viewed, t.id from t "
                                           "join shops on shops.id = shop"})


def test_a_watch_that_reads_a_virtual_column_is_refused(on_18):
    source = on_18.add_source(PRICES)
    indexes = {"by_total": {"table": "shops", "key": "total"}}

    def tables(watch):
        return {"shops": {"derive": {"total": "select sum(net) from t where owner = shops.id"}, "watch": {"t": watch}}}

    on_18.write_file(indexes, tables=tables("select changed.owner"))
    assert "virtual column owner" in on_18.command("apply", expect=2).stderr
    on_18.launch(indexes, tables=tables("select changed.shop + 0"))
    source.run("update t set shop = 1 where id < 9")
    assert_indexes(on_18, {"by_total": "select sum(net) as total, shop as id from t group by shop"})

    source.run("alter table t rename shop to old; alter table t add shop int generated always as (old) virtual")
    assert_invalid(on_18, "by_total", "virtual column shop")


def test_an_identity_that_is_not_known_to_be_without_nulls_is_refused(on_18):
    source = on_18.add_source(LOOSE + "insert into t values (null, 'c');"
                                      "alter table t add constraint filled not null code not valid")
    on_18.write_file(**BY_CODE)
    assert "VALIDATE CONSTRAINT filled" in on_18.command("apply", expect=2).stderr
    source.run("delete from t where code is null; alter table t validate constraint filled")
    on_18.launch(**BY_CODE)

    source.run("alter table t drop constraint filled; insert into t values (null, 'd');"
               "alter table t add constraint filled not null code not valid")
    assert_invalid(on_18, "by_town", "NOT VALID")
    source.run("update t set code = 3 where code is null; alter table t validate constraint filled")
    assert_indexes(on_18, {"by_town": "select town, code from t"})


def test_an_identity_with_a_virtual_column_is_refused(on_18):
    on_18.add_source("create table t (id int primary key, town text, twice int not null generated always as (id * 2))")
    on_18.write_file(BY_CODE["indexes"], tables={"t": {"identity": ["id", "twice"]}})
    assert "virtual column twice" in on_18.command("apply", expect=2).stderr


def test_a_primary_key_without_overlaps(on_18):
    source = on_18.add_source("""
        create table t (room int4range, during int4range, town text, primary key (room, during without overlaps));
        insert into t select int4range(n % 3, n % 3 + 1), int4range(n, n + 1), n from generate_series(1, 30) n""")
    on_18.launch(BY_CODE["indexes"])
    source.run("update t set during = int4range(100, 200) where town = '1'; delete from t where town = '2'")
    assert_indexes(on_18, {"by_town": "select town, room, during from t"})
