"""Every shape of index, by backfill, by live changes and by rebuild."""

import pytest

from support.databases import column_types
from support.indexes import assert_indexes
from support.shop import BY_TAG, BY_TAG_QUERY, BY_TOWN, BY_TOWN_QUERY, customers, traffic
from support.waiting import meanwhile

pytestmark = pytest.mark.slow_with_kafka

ORDERS = """
    create table orders (shop text, number int, placed date, doc jsonb, primary key (shop, number));
    insert into orders select 'shop ' || n % 3, n, date '2020-01-01' + n,
                              jsonb_build_object('to', jsonb_build_object('town', n % 5), 'items', array[n, n, 1])
    from generate_series(1, 50) n;"""
SHAPES = BY_TOWN | BY_TAG | {
    "normalized": {"table": "customers", "key": "town"},
    "full_copy": {"table": "customers", "key": ["town"], "include": "all"},
    "composite": {"table": "customers", "key": ["town", "last_name desc"]},
    "sparse": {"table": "customers", "key": ["last_name"], "where": "town is null or town like '%1'"},
    "chained": {"table": "customers", "compute": {"loud": "upper(email)", "initial": "left(loud, 1)"},
                "key": ["initial"], "include": ["loud"], "where": "initial <> '1'"},
    "tags_but_b": {"table": "customers", "compute": {"tag": "unnest(tags)", "size": "length(tag)"},
                   "key": ["size", "tag"], "include": ["tags"], "where": "tag <> 'b'"},
    "by_identity": {"table": "customers", "key": ["id desc"], "include": ["id", "town"]},
    "by_destination": {"table": "orders", "compute": {"town": "doc #>> '{to,town}'"}, "key": ["town", "placed desc"]},
    "by_item": {"table": "orders", "compute": {"item": "jsonb_array_elements(doc->'items')::int"}, "key": ["item"]},
}
QUERIES = BY_TOWN_QUERY | BY_TAG_QUERY | {
    "normalized": "select town, id from customers",
    "full_copy": "select * from customers",
    "composite": "select town, last_name, id from customers",
    "sparse": "select last_name, id from customers where town is null or town like '%1'",
    "chained": "select left(upper(email), 1) as initial, upper(email) as loud, id from customers where email !~ '^1'",
    "tags_but_b": "select distinct length(tag) as size, tag, tags, id from customers, unnest(tags) tag "
                  "where tag <> 'b'",
    "by_identity": "select id, town from customers",
    "by_destination": "select doc #>> '{to,town}' as town, placed, shop, number from orders",
    "by_item": "select distinct jsonb_array_elements(doc->'items')::int as item, shop, number from orders",
}


@pytest.mark.sanitize
@pytest.mark.either_capture
def test_every_shape_is_exact(site):
    source = site.add_source(customers() + ORDERS)
    with meanwhile(traffic(source), pause=0.02):
        site.launch(SHAPES)
    assert_indexes(site, QUERIES)

    source.run("""
        update customers set town = 'town 1', tags = '{b,b,x,x,null,null}' where id % 5 = 0;
        update customers set town = 'elsewhere', tags = '{}' where id % 5 = 1;
        update customers set town = null, tags = null, email = null where id % 5 = 2;
        update customers set id = -id, tags = '{{p,q},{q,r}}' where id % 5 = 3;
        delete from customers where id % 10 = 4;
        update orders set shop = 'a "quoted", {odd}\\ shop' where number % 2 = 0;
        update orders set doc = '{"items": []}' where number % 3 = 0;
        delete from orders where number % 5 = 0""")
    assert_indexes(site, QUERIES)

    site.command("rebuild", "tags_but_b")
    source.run("truncate orders; insert into orders values ('NULL', 1, null, null), ('', 1, null, null)")
    assert_indexes(site, QUERIES)
    assert site.dead_letters() == 0


def test_an_index_table_has_the_promised_columns_and_serves_its_key(direct):
    direct.add_source("""
        create domain postcode as varchar(8) not null check (value <> '');
        create type mood as enum ('sad', 'happy');
        create table people (id bigint primary key, code postcode, feeling mood, feelings mood[], owed numeric(7, 2),
                             name text collate "POSIX", secret text);
        insert into people values (1, 'AB1', 'sad', '{happy}', 1.5, 'Ann', 'x')""")
    applied = direct.apply({"by_code": {"table": "people", "key": ["code", "owed desc", "feeling"],
                                        "include": ["name", "feelings", "code"]}})
    assert "enum" in applied.stdout + applied.stderr
    direct.start()
    assert_indexes(direct, {"by_code": "select code, owed, feeling, name, feelings, id from people"})

    assert column_types(direct.store, "by_code") == {
        "code": "character varying(8)", "owed": "numeric(7,2)", "feeling": "text", "name": "text",
        "feelings": "text[]", "id": "bigint", "_source": "text", "_version": "bigint"}
    assert direct.store.value("select collation for (name) from by_code") == '"POSIX"'
    plan = str(direct.store.run("set enable_seqscan = off; set enable_sort = off; "
                                "explain select * from by_code where code > 'A' order by code, owed desc"))
    assert "Index Cond" in plan and "Sort" not in plan


def test_the_smallest_file_keeps_the_index_beside_its_table(direct):
    source = direct.stores["main"] = direct.add_source(customers())
    direct.file.write_text(f"sources:\n  main: {source.url()}\nindexes:\n  by_town: {{table: customers, key: [town]}}")
    direct.command("apply")
    direct.start()
    with meanwhile(traffic(source)):
        direct.wait()
        direct.command("rebuild", "by_town")
    assert_indexes(direct, {"by_town": "select town, id from customers"})


def test_an_identity_other_than_the_primary_key(direct):
    source = direct.add_source("""
        create table keyless (code text not null, region int not null, town text, unique (region, code));
        create table keyed (id serial primary key, code text not null unique, town text);
        create table only_keys (a int, b int, primary key (a, b));
        insert into keyless select n, n % 3, n % 4 from generate_series(1, 30) n;
        insert into keyed (code, town) select code, town from keyless;
        insert into only_keys select region, code::int from keyless""")
    queries = {"keyless_by_town": "select town, code, region from keyless",
               "keyed_by_town": "select town, code from keyed", "reversed": "select b, a from only_keys"}
    direct.launch({"keyless_by_town": {"table": "keyless", "key": "town"},
                   "keyed_by_town": {"table": "keyed", "key": "town"}, "reversed": {"table": "only_keys", "key": "b"}},
                  tables={"keyless": {"identity": ["code", "region"]}, "keyed": {"identity": "code"}})
    source.run("update keyless set region = 9 where town = '1'; update keyed set code = 'x' || code where town = '2';"
               "update only_keys set b = -b where a = 1; delete from only_keys where a = 2")
    assert_indexes(direct, queries)


def test_an_empty_table_becomes_ready(site):
    source = site.add_source(customers(0))
    site.launch(BY_TOWN)
    assert site.store.run("select name, state from outdex.indexes where complete_to is not null") == [
        ("by_town", "ready")]
    source.run("insert into customers (id) values (1)")
    assert_indexes(site, BY_TOWN_QUERY)
