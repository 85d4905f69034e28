"""Further indexes on an index table: those that `also_index` declares, and those that a user has added by hand."""

import pytest

from support.indexes import assert_indexes, await_entry
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until

TRIGRAMS = "using gin (email gin_trgm_ops)"


def by_town(*also_index, **settings):
    return {"by_town": BY_TOWN["by_town"] | ({"also_index": list(also_index)} if also_index else {}) | settings}


def valid_indexes(site, text):
    return site.store.value("select count(*) from pg_index where indrelid = 'by_town'::regclass and indisvalid "
                            "and strpos(pg_get_indexdef(indexrelid), %s) > 0", text)


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [{}, {"hash_partitions": 2}], ids=["plain", "partitioned"])
def test_a_declared_index_is_built_beside_the_worker_and_survives_rebuilds(direct, shape):
    source = direct.add_source(customers())
    direct.store.run("create extension pg_trgm")
    direct.launch(by_town(**shape))
    table = direct.store.value("select 'by_town'::regclass::oid")

    direct.write_file(by_town(TRIGRAMS, **shape))
    assert "also_index" in direct.command("apply", "--check", expect=1).stdout
    with direct.store.session() as reader:
        # An older snapshot holds up a concurrent build, which gives time to see that the worker goes on.
        reader.run("begin isolation level repeatable read; select count(*) from by_town")
        with direct.spawn("apply") as applying:
            until(lambda: direct.store.value("select exists (select from pg_stat_progress_create_index "
                                             "where datname = current_database() and phase ~ 'old snapshots')"))
            source.run("update customers set town = 'meanwhile' where id = 1")
            await_entry(direct, "by_town", "town = 'meanwhile'")
            reader.run("commit")
            assert applying.wait(60) == 0, applying.stderr.read()
    assert valid_indexes(direct, "gin_trgm_ops") == 1 and direct.store.value("select 'by_town'::regclass::oid") == table
    direct.command("apply", "--check")

    direct.command("rebuild", "by_town")
    direct.wait()
    assert valid_indexes(direct, "gin_trgm_ops") == 1
    direct.apply(by_town(TRIGRAMS, "(lower(last_name))", include=["email", "last_name"], **shape))
    assert_indexes(direct, BY_TOWN_QUERY)
    assert valid_indexes(direct, "gin_trgm_ops") == valid_indexes(direct, "lower(last_name)") == 1

    direct.apply(by_town("(lower(last_name))", include=["email", "last_name"], **shape))
    assert (valid_indexes(direct, "gin_trgm_ops"), valid_indexes(direct, "lower(last_name)")) == (0, 1)
    direct.command("apply", "--check")


def test_it_is_built_when_a_rebuild_keeps_the_table(direct):
    direct.add_source(customers())
    direct.launch(by_town())
    direct.store.run("alter table by_town enable row level security")
    direct.apply(by_town("(email)", where="id > 5"))
    direct.wait()
    assert valid_indexes(direct, "(email)") == 1
    direct.command("apply", "--check")


def test_a_build_that_was_cut_short_is_done_again(direct):
    direct.add_source(customers())
    direct.launch(by_town())
    direct.write_file(by_town("(email)"))
    with direct.store.session() as reader:
        pid = reader.value("select pg_backend_pid()")
        reader.run("begin isolation level repeatable read; select count(*) from by_town")
        assert any(f"session {pid}" in direct.command("apply", "--timeout", f"{seconds}s", expect=1).stderr
                   for seconds in (4, 15, 60))
    direct.command("apply")
    assert valid_indexes(direct, "(email)") == 1
    assert direct.store.value("select count(*) from pg_index where not indisvalid") == 0


def test_an_entry_that_cannot_be_an_index_is_refused(direct):
    direct.add_source(customers())
    for entry, cause in [(TRIGRAMS, "gin_trgm_ops"), ("(password)", "password"), ("email", "syntax"),
                         ("(email); drop table by_town", "also_index")]:
        direct.write_file(by_town(entry))
        assert cause in direct.command("apply", expect=2).stderr


def test_what_was_added_by_hand_is_never_dropped_in_silence(direct):
    direct.add_source(customers())
    direct.launch(by_town())
    direct.store.run("create index mine on by_town (lower(email));"
                     "alter table by_town add constraint has_at check (email like '%@%')")
    direct.write_file(by_town(include=["last_name"]))
    assert "index mine" in direct.command("apply", expect=2).stderr
    direct.apply(by_town(include=["email", "last_name"]))
    direct.wait()
    assert valid_indexes(direct, "lower(email)") == 1

    direct.store.run("drop index mine")
    direct.write_file(by_town(include=["last_name"]))
    assert "constraint has_at" in direct.command("apply", expect=2).stderr
