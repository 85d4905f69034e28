"""outdex.grant_read() equips a role that can look, can change nothing, and sees no row that it could not read."""

import contextlib

import psycopg2.errors
import pytest

from support.databases import new_role
from support.indexes import assert_indexes
from support.observed import PRIVATE, park, problems
from support.postgres import ADMIN, OWNER
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until


@contextlib.contextmanager
def connecting_as(site, role):
    """Commands read a file of their own, so that the daemon keeps its role."""
    own = site.file
    site.file = own.with_name("observer.yaml")
    site.file.write_text(own.read_text().replace(f"//{OWNER}@", f"//{role}@"))
    try:
        yield
    finally:
        site.file = own


def all_that_is_readable(database, role):
    columns = database.run("""
        select attrelid::regclass::text, quote_ident(attname) from pg_attribute join pg_class c on c.oid = attrelid
        where relnamespace = 'outdex'::regnamespace and relkind in ('r', 'v') and attnum > 0 and not attisdropped
          and has_column_privilege(%s, attrelid, attnum, 'select')""", role)
    return repr([database.run(f"select {column}::text from {table}", role=role) for table, column in columns])


@pytest.mark.either_capture
@pytest.mark.sanitize
def test_an_observer_can_look_and_sees_no_row(site):
    source, role = site.add_source(customers()), new_role(site.postgres)
    site.launch(BY_TOWN | {"open": {"table": "customers", "key": ["last_name"], "readers": [role]}})
    park(site, rows=2)
    with connecting_as(site, role):
        assert "grant_read" in problems(site)["unreachable"]["remedy"]
    for database in (source, site.store):
        database.run("select outdex.grant_read(%s)", role)

    with connecting_as(site, role):
        assert set(problems(site)) == {"dead_letters"}
        site.wait()
        assert site.json_lines("get", "open", "name 1")
        assert "permission denied" in site.command("get", "by_town", "town 1", expect=None).stderr
        letters = site.json_lines("dlq", "list")
        assert [(letter["sqlstate"], letter["identity"]) for letter in letters] == [("23514", None)] * 2
        said = [site.command(*arguments).stdout for arguments in (["dlq", "list"], ["dlq", "list", "--summary"])]
        for arguments in (["dlq", "show", letters[0]["id"]], ["dlq", "discard", "--all"], ["dlq", "retry", "--all"],
                          ["rebuild", "open"], ["verify", "--repair"], ["uninstall"]):
            refusal = site.command(*arguments, expect=None)
            assert refusal.returncode, arguments
            said += [refusal.stdout, refusal.stderr]
    said += [all_that_is_readable(database, role) for database in (source, site.store)]
    assert PRIVATE not in repr([said, letters]) and "@example.com" not in repr(said) and site.dead_letters() == 2

    for database in (source, site.store):
        assert database.run("""
            select relname from pg_class where relnamespace::regnamespace::text in ('outdex', 'public')
            and case relkind when 'r' then has_table_privilege(%s, oid, 'insert, update, delete, truncate')
                             when 'S' then has_sequence_privilege(%s, oid, 'update, usage') end""", role, role) == []
        for statement in ("select outdex.grant_run(current_user)", "select outdex.release_lease('relay', 1)"):
            with pytest.raises(psycopg2.errors.InsufficientPrivilege):
                database.run(statement, role=role)


def test_an_observer_does_not_see_an_error_that_quotes_a_row(direct):
    source, role = direct.add_source(customers()), new_role(direct.postgres)
    direct.launch(BY_TOWN)
    for database in (source, direct.store):
        database.run("select outdex.grant_read(%s)", role)
    direct.store.run("""
        create function fail() returns trigger language plpgsql as $$
        begin raise exception 'no room for %', new.town using errcode = 'disk_full'; end $$;
        create trigger fail before insert on by_town for each row execute function fail()""")
    source.run("update customers set town = %s where id = 1", PRIVATE)
    until(lambda: PRIVATE in problems(direct).get("trouble", {}).get("detail", ""))
    with connecting_as(direct, role):
        assert "hidden from this role" in until(lambda: problems(direct).get("trouble"))["detail"]
        assert PRIVATE not in direct.command("wait", "--timeout", "1s", expect=1).stderr


def test_an_observer_stays_one_when_the_schema_is_installed_again(direct):
    source, role = direct.add_source(customers()), new_role(direct.postgres)
    direct.launch(BY_TOWN)
    for database in (source, direct.store):
        database.run("select outdex.grant_read(%s)", role)
        database.run("drop table outdex.observers")
    direct.command("apply")
    with connecting_as(direct, role):
        direct.wait()
    assert not direct.store.value("select has_table_privilege(%s, 'outdex.dead_letters', 'select')", role)
    with pytest.raises(psycopg2.errors.UndefinedObject, match="nobody"):
        source.run("select outdex.grant_read('nobody')")


@pytest.mark.either_capture
def test_the_daemon_needs_only_the_columns_that_it_publishes(direct):
    source, role = direct.add_source(customers()), new_role(direct.postgres)
    direct.postgres.admin(f"alter role {role} replication")
    direct.apply(BY_TOWN, audit="2s")
    source.run(f"grant select (id, town, email) on customers to {role}; select outdex.grant_run('{role}')")
    direct.store.run("select outdex.grant_run(%s)", role)
    with connecting_as(direct, role):
        direct.start()
        direct.wait()
        source.run("update customers set town = 'moved' where id < 9; delete from customers where id = 10")
        assert_indexes(direct, BY_TOWN_QUERY)
        direct.store.run("delete from by_town where id = 20", role=ADMIN)
        until(lambda: direct.store.value("select exists (select from by_town where id = 20)"))
        direct.command("verify")
