"""Rows that share a key of a unique index keep their entries, and are reported."""

import pytest

from support.claims import UNIQUE_EMAIL, UNIQUE_EMAIL_QUERY, USERS, await_duplicates, sign_up, unique_email
from support.indexes import assert_indexes
from support.observed import problems
from support.waiting import until


@pytest.mark.sanitize
def test_duplicates_are_reported_until_they_are_gone(site):
    eu = site.add_source(USERS + "insert into users (email) values ('old'), ('old'), ('ann'), (null), (null)", "eu")
    us = site.add_source(USERS, "us")
    site.add_store("a"), site.add_store("b")
    daemon = site.launch(unique_email(unique=False, stores=["a", "b"]), audit="none")
    assert site.status()["indexes"]["by_email"]["duplicate_keys"] is None
    assert "is not unique" in site.command("duplicates", "by_email", expect=2).stderr
    site.write_file(unique_email(stores=["a", "b"]), audit="none")
    assert "`unique`" in problems(site)["not_applied"]["message"]
    site.command("apply")
    site.wait()
    await_duplicates(site, 1)

    us.run("insert into users (email) values ('ann'), ('new\nline'), ('new\nline'), ('new\nline'), (null)")
    assert_indexes(site, UNIQUE_EMAIL_QUERY)
    await_duplicates(site, 3)
    assert "3 keys" in problems(site)["duplicates"]["message"]
    until(lambda: daemon.metric("outdex_duplicate_keys", index="by_email") == 3)
    rows = site.json_lines("duplicates", expect=1)
    assert len(rows) == 7
    assert {"index": "by_email", "key": {"email": "ann"}, "source": "eu", "identity": {"id": "3"}} in rows
    assert len(site.command("duplicates", "by_email", expect=1).stdout.splitlines()) == 8
    assert not sign_up(site, us, "old")

    eu.run("update users set email = 'older' where id = 1")
    us.run("delete from users where id = 2")
    await_duplicates(site, 2)
    us.run("truncate users")
    await_duplicates(site, 0)
    assert site.command("duplicates").stdout == "no duplicates\n"
    assert "duplicates" not in problems(site)


def test_finding_a_duplicate_does_not_read_the_whole_index(direct):
    source = direct.add_source(USERS + "insert into users (email) select n from generate_series(1, 20000) n")
    daemon = direct.launch(UNIQUE_EMAIL, audit="none")

    def entries_read():
        """A session reports its statistics when it ends."""
        until(lambda: not direct.store.value("select count(*) from outdex.key_notes"))
        direct.daemons[-1].stop()
        until(lambda: not direct.store.value("select count(*) from pg_stat_activity where application_name like "
                                             "'outdex%%' and datname = %s", direct.store.name))
        return direct.store.value("""
            select seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes where relid = t.relid)
            from pg_stat_user_tables t where relname = 'by_email'""")

    before = entries_read()
    daemon = direct.start()
    source.run("insert into users (email) values ('7')")
    until(lambda: daemon.metric("outdex_duplicate_keys") == 1)
    assert entries_read() - before < 100


def test_a_row_with_several_entries_is_no_duplicate_of_itself(direct):
    source = direct.add_source("""
        create table users (id int primary key, email text, aliases text[]);
        insert into users values (1, 'ann', '{a,b}'), (2, 'bob', '{c,c}')""")
    aliases = {"table": "users", "compute": {"alias": "unnest(aliases)"}, "unique": True}
    direct.launch({"by_alias": aliases | {"key": ["alias"]},
                   "by_email": aliases | {"key": ["email"], "include": ["alias"]}})
    source.run("insert into users values (3, 'cat', '{b,d}')")
    direct.wait()
    assert [(row["index"], row["key"], row["identity"]["id"]) for row in direct.json_lines("duplicates", expect=1)] == [
        ("by_alias", {"alias": "b"}, "1"), ("by_alias", {"alias": "b"}, "3")]
