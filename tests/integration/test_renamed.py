"""With `renamed`, each shard or tenant renames a column at its own pace, and the index is never rebuilt or invalid."""

import pytest

from support.indexes import assert_indexes, assert_invalid, await_entry, index_field
from support.shop import BY_TOWN, customers
from support.tenants import BY_EMAIL, tenant, tenants
from support.waiting import meanwhile, until

RENAMED = {"customers": {"renamed": {"email": "address"}}}
# This reads the column under either name.
QUERY = {"by_town": "select town, coalesce(to_jsonb(c)->>'email', to_jsonb(c)->>'address') as email, id "
                    "from customers c"}


def table_id(site, index):
    return site.store.value("select %s::regclass::oid", index)


def stays_ready(site, index):
    def check():
        assert index_field(site, index, "state") == "ready"
    return check


@pytest.mark.either_capture
@pytest.mark.sanitize
def test_shards_rename_a_column_one_at_a_time(site):
    eu, us = site.add_source(customers(), "eu"), site.add_source(customers(), "us")
    daemon = site.launch(BY_TOWN)
    table, untouched = table_id(site, "by_town"), "select _source, _version from by_town where id = 200 order by 1"
    versions = site.store.run(untouched)
    site.apply(BY_TOWN, tables=RENAMED)

    with meanwhile(stays_ready(site, "by_town"), lambda: eu.run("update customers set town = random() where id = 3")):
        eu.run("alter table customers rename email to address; update customers set address = 'new' where id = 1")
        us.run("update customers set email = 'old' where id = 1")
        site.wait()
    assert_indexes(site, QUERY)
    site.command("verify")
    site.command("apply", "--check")

    daemon.stop()
    us.run("update customers set email = 'before' where id = 4; alter table customers rename email to address;"
           "update customers set address = 'after' where id = 5")
    eu.run("alter table customers rename address to email; update customers set email = 'undone' where id = 6")
    site.start()
    assert_indexes(site, QUERY)
    assert table_id(site, "by_town") == table and site.store.run(untouched) == versions

    us.run("alter table customers rename address to a_third_name")
    assert_invalid(site, "by_town", "email")


@pytest.mark.either_capture
def test_an_identity_and_a_column_in_the_files_sql_can_be_renamed(direct):
    source = direct.add_source(customers() + "alter table customers replica identity full")
    tables = {"customers": {"derive": {"domain": "split_part(email, '@', 2)"},
                            "renamed": {"id": "number", "email": "address"}}}
    direct.launch({"ix": {"table": "customers", "compute": {"lower": "lower(email)"}, "key": ["domain", "lower"]}},
                  tables=tables)
    table = table_id(direct, "ix")
    source.run("alter table customers rename id to number; alter table customers rename email to address;"
               "update customers set address = 'A@b' where number = 1; delete from customers where number = 2")
    query = "select split_part(address, '@', 2) as domain, lower(address), number as id from customers"
    assert_indexes(direct, {"ix": query})
    direct.command("rebuild", "ix")
    source.run("update customers set number = 999 where number = 3")
    assert_indexes(direct, {"ix": query})
    direct.command("verify")
    assert table != table_id(direct, "ix")


@pytest.mark.either_capture
def test_tenants_rename_a_column_one_at_a_time(direct):
    source = direct.add_source(tenants(3))
    direct.launch(BY_EMAIL, tables={"tenant_*.users": {"renamed": {"email": "address"}}})
    source.run("alter table tenant_1.users rename email to address; update tenant_1.users set address = 'new' || id;"
               "update tenant_2.users set email = 'old' || id;" + tenant("tenant_9")
               + "alter table tenant_9.users rename email to address")
    assert_indexes(direct, {"by_email": """
        select * from every_tenant($$select id, coalesce(to_jsonb(u)->>'email', to_jsonb(u)->>'address') from users u$$)
        t (_schema text, id int, email text)"""})
    direct.command("verify")
    assert direct.status()["healthy"]


def test_mistakes_under_renamed_are_refused(direct):
    direct.add_source(customers())
    for renamed, cause in [({"mail": "address"}, "neither"), ({"email": "a", "town": "a"}, "twice"),
                           (["email"], "renamed")]:
        direct.write_file(BY_TOWN, tables={"customers": {"renamed": renamed}})
        assert cause in direct.command("apply", expect=2).stderr


@pytest.mark.either_capture
def test_joins_watches_and_whole_rows_keep_the_former_name(direct):
    source = direct.add_source(customers(rows=20) + """
        alter table customers replica identity full;
        create table notes (email text primary key, note text); insert into notes values ('1@example.com', 'a');
        create function note_of(wanted text) returns text language plpgsql stable as $$
        begin return (select note from public.notes where email = wanted); end $$""")
    direct.launch({"ix": {"table": "customers", "key": ["whole"], "include": ["boss", "note"]}}, tables={
        "customers": RENAMED["customers"] | {
            "derive": {"whole": "to_jsonb(customers)->>'email'", "note": "note_of(email)",
                       "boss": "(select b.email from customers b where b.id = customers.id / 2)"},
            "watch": {"notes": "select id from customers where customers.email = changed.email"}}})
    source.run("alter table customers rename email to address")
    direct.wait()
    source.run("update notes set note = 'b'; update customers set address = 'new' where id = 2")
    assert_indexes(direct, {"ix": """
        select address as whole, note_of(address) as note, id,
               (select b.address from customers b where b.id = c.id / 2) as boss from customers c"""})
    assert "cannot be traced" not in direct.daemons[0].log
    direct.command("apply", "--check")


def test_a_renamed_identity_must_stay_unique(direct):
    source = direct.add_source(customers() + "alter table customers replica identity full")
    direct.launch(BY_TOWN, tables={"customers": {"renamed": {"id": "number"}}})
    source.run("alter table customers rename id to number")
    direct.wait()
    source.run("alter table customers drop constraint customers_pkey")
    assert_invalid(direct, "by_town", "unique")


def test_the_old_table_stays_current_while_the_index_takes_the_new_name(direct):
    source = direct.add_source(customers())
    direct.launch(BY_TOWN, tables=RENAMED)
    source.run("alter table customers rename email to address")
    with direct.store.session() as reader:
        reader.run("begin isolation level repeatable read; select 1")  # This holds up the swap.
        direct.apply({"by_town": BY_TOWN["by_town"] | {"include": ["address"]}})
        source.run("update customers set address = 'new' where id = 1")
        await_entry(direct, "by_town", "email = 'new'")
    assert_indexes(direct, {"by_town": "select town, address, id from customers"})
    until(lambda: source.value("select (spec).renamed is null from outdex.tables"))
    direct.command("apply", "--check")
