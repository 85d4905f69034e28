"""No copy of a source or a store changes or stalls the original, and a real failover still heals."""

import contextlib

import pytest

from support.indexes import assert_indexes, await_entry
from support.observed import problems
from support.postgres import ADMIN, Postgres
from support.shop import BY_TAG, BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until

SCRUB = "update customers set town = 'scrubbed'; delete from customers where id > 150"


def dump_of(database):
    copy, server = database.server.new_database(), database.server
    dump = server.directory / f"{copy.name}.dump"
    server.program("pg_dump", "--format=custom", "--file", dump, database.url(ADMIN))
    server.program("pg_restore", "--dbname", copy.url(ADMIN), dump)
    return copy


@contextlib.contextmanager
def staging_of(deploy, production, source, store, own_prefix=False):
    """A second deployment, with a file but no `apply`. Either database may be production's own."""
    with deploy(production.kafka) as staging:
        staging.sources["main"], staging.stores["main"] = source, store
        if not own_prefix:
            staging.prefix = production.prefix
        staging.write_file(BY_TOWN)
        try:
            yield staging
        finally:
            for daemon in staging.daemons:
                daemon.stop()
            for databases, originals in ((staging.sources, production.sources), (staging.stores, production.stores)):
                if databases["main"] is originals["main"]:
                    databases.clear()
            if not own_prefix:
                staging.kafka = None


def assert_untouched(production, daemon):
    """It still follows every row, and was never made to publish them all again."""
    production.sources["main"].run("update customers set email = email || '.'")
    assert_indexes(production, BY_TOWN_QUERY)
    assert daemon.metric("outdex_resyncs_total") in (None, 1) and production.status()["healthy"]


def copies_named(site):
    return {problem["message"].split()[0].lower() for problem in site.status()["problems"] if problem["kind"] == "copy"}


@pytest.mark.sanitize
def test_a_copy_of_both_keeps_off_the_topics_until_it_has_its_own(deploy, brokered):
    source = brokered.add_source(customers())
    daemon = brokered.launch(BY_TOWN)
    with staging_of(deploy, brokered, dump_of(source), dump_of(brokered.store)) as staging:
        staging.sources["main"].run(SCRUB)
        staging.start()
        until(lambda: copies_named(staging) == {"source", "store"})
        assert "kafka.prefix" in problems(staging)["copy"]["remedy"]
        assert "copy" in staging.command("uninstall", "--drop-indexes", expect=2).stderr
        assert_untouched(brokered, daemon)

        staging.daemons[0].stop()
        staging.prefix += "-staging"
        staging.write_file(BY_TOWN)
        staging.start()
        until(lambda: "was applied with kafka.prefix" in staging.daemons[1].log)
        assert brokered.prefix in problems(staging)["not_applied"]["message"]
        staging.command("apply")
        assert_indexes(staging, BY_TOWN_QUERY)
        assert_untouched(brokered, daemon)
    assert_indexes(brokered, BY_TOWN_QUERY)


def test_a_copy_with_its_own_prefix_deletes_no_topic_of_the_original(deploy, brokered):
    source = brokered.add_source(customers())
    daemon = brokered.launch(BY_TOWN)
    with staging_of(deploy, brokered, dump_of(source), dump_of(brokered.store), own_prefix=True) as staging:
        assert "left alone" in staging.command("uninstall", "--drop-indexes").stdout
    assert_untouched(brokered, daemon)


def test_a_copy_of_the_source_keeps_off_the_live_store(deploy, site):
    source = site.add_source(customers())
    daemon = site.launch(BY_TOWN)
    with staging_of(deploy, site, dump_of(source), site.store) as staging:
        staging.sources["main"].run(SCRUB)
        staging.start()
        until(lambda: copies_named(staging) == {"source"})
        staging.prefix += "-staging"
        staging.write_file(BY_TAG)
        assert "copy" in staging.command("apply", "--prune", expect=2).stderr
        assert_untouched(site, daemon)


def test_a_copy_of_the_store_keeps_off_the_live_source(deploy, site):
    source = site.add_source(customers())
    daemon = site.launch(BY_TOWN)
    with staging_of(deploy, site, source, dump_of(site.store)) as staging:
        staging.start()
        until(lambda: copies_named(staging) == {"store"})
        assert "copy" in staging.command("uninstall", expect=2).stderr
        assert_untouched(site, daemon)
        if not site.kafka:  # A restart frees the lease, which the copy must leave alone.
            daemon.stop()
            until(lambda: not site.status()["sources"]["main"]["relayed"])
            assert_untouched(site, site.start())


@pytest.mark.slow
def test_a_dump_takes_over_only_when_it_is_told_to(deploy, direct):
    source = direct.add_source(customers())
    daemon = direct.launch(BY_TOWN)
    with staging_of(deploy, direct, dump_of(source), direct.store) as staging:
        staging.sources["main"].run(SCRUB)
        copys_daemon = staging.start()
        until(lambda: copies_named(staging))
        daemon.stop()
        # The next failure ends a whole silence of the original.
        failures = copys_daemon.metric("outdex_errors_total")
        until(lambda: copys_daemon.metric("outdex_errors_total") > failures)
        assert not direct.store.value("select count(*) from by_town where town = 'scrubbed'")
        staging.command("apply")
        assert_indexes(staging, BY_TOWN_QUERY)


@pytest.mark.slow
def test_a_promoted_standby_waits_until_its_primary_is_gone(deploy, site):
    with contextlib.closing(Postgres()) as primary:
        source = site.add_source(customers(), server=primary)
        daemon = site.launch(BY_TOWN)
        with contextlib.closing(Postgres(standby_of=primary)) as standby, \
                staging_of(deploy, site, standby.database(source.name), site.store) as promoted:
            standby.program("pg_ctl", "promote", "--pgdata", standby.data)
            promoted.sources["main"].run(SCRUB)
            promoted.start()
            until(lambda: copies_named(promoted) == {"source"})
            assert_untouched(site, daemon)
            primary.crash()
            await_entry(site, "by_town", "town = 'scrubbed'")
            assert_indexes(promoted, BY_TOWN_QUERY)
            assert not copies_named(promoted)


@pytest.mark.slow
def test_a_copy_of_both_with_no_broker_just_runs(deploy, direct):
    source = direct.add_source(customers())
    daemon = direct.launch(BY_TOWN)
    with staging_of(deploy, direct, dump_of(source), dump_of(direct.store)) as staging:
        staging.sources["main"].run(SCRUB)
        staging.start()
        assert_indexes(staging, BY_TOWN_QUERY)
        assert_untouched(direct, daemon)
