"""Reading your own writes: outdex.token() on a source, and outdex.wait() on a store."""

import contextlib

import psycopg2
import pytest

from support.databases import new_role
from support.indexes import parked
from support.postgres import Postgres
from support.shop import BY_TOWN, customers, noise
from support.waiting import meanwhile, until


def applied(store, token, timeout="30s", **options):
    return store.value("select outdex.wait('by_town', %s, %s)", token, timeout, **options)


def town_of(store, row_id, source="main"):
    return store.run("select town from by_town where id = %s and _source = %s", row_id, source)


@pytest.mark.sanitize
@pytest.mark.either_capture
@pytest.mark.quick
def test_any_role_reads_its_own_writes(site, postgres):
    application = new_role(postgres)
    sources = {name: site.add_source(customers() + f"grant update, select on customers to {application}", name)
               for name in ("eu", "us")}
    site.launch(BY_TOWN)

    def write_and_read(name, row_id, token_inside):
        writer, reader, steps = sources[name].session(application), site.store.session(), iter(range(10 ** 9))

        def step():
            town = f"step {next(steps)}"
            update = f"update customers set town = '{town}' where id = {row_id}"
            if token_inside:
                writer.run("begin")
                token = writer.value("select outdex.token()")
                writer.run(update + "; commit")
            else:
                writer.run(update)
                token = writer.value("select outdex.token()")
            assert applied(reader, token)
            assert town_of(reader, row_id, name) == [(town,)]
        return step

    own_step = write_and_read("eu", 1, True)
    with meanwhile(write_and_read("eu", 2, False), write_and_read("us", 1, True)):
        for _ in range(15):
            own_step()
    assert applied(site.store, sources["us"].value("select outdex.token()", role=application), role=application)


@pytest.mark.either_capture
def test_a_token_is_not_covered_before_its_write_is_applied_or_parked(site):
    source = site.add_source(customers())
    daemon = site.launch(BY_TOWN)
    with source.session() as writer:
        token = writer.value("begin; update customers set town = 'open' where id = 1; select outdex.token()")
        site.wait()
        assert not applied(site.store, token, "0")
        assert daemon.stop() == 0
        writer.run("commit")
    assert not applied(site.store, token, "200ms")
    site.start()
    assert applied(site.store, token)
    assert town_of(site.store, 1) == [("open",)]

    token = source.value(f"update customers set town = {noise(10000)} where id = 2; select outdex.token()")
    assert applied(site.store, token)
    assert set(parked(site)) == {("by_town", 2)}

    # No trigger sees this change, so the mark must wait for the refill and its sweep.
    token = source.value("truncate customers; select outdex.token()")
    assert applied(site.store, token)
    assert site.store.value("select count(*) from by_town") == 0


def test_tokens_from_unusual_transactions_and_malformed_ones(direct):
    source = direct.add_source(customers())
    direct.launch(BY_TOWN)
    with source.session() as session:
        for row_id, (begin, end) in enumerate([
                ("begin read only", "commit"), ("begin", "rollback"), ("begin isolation level serializable", "commit"),
                ("begin; savepoint s", "rollback to s; commit")], start=1):
            session.run("update customers set town = 'before the token' where id = %s", row_id)
            token = session.value(f"{begin}; select outdex.token()")
            session.run(end)
            assert applied(direct.store, token)
            assert town_of(direct.store, row_id) == [("before the token",)]

    for malformed in ("", "nonsense", token + "x", token.replace("main", "elsewhere"), "main:1:" + "9" * 30, None):
        with pytest.raises(psycopg2.errors.InvalidParameterValue):
            applied(direct.store, malformed)
    with pytest.raises(psycopg2.Error, match="by_twon"):
        direct.store.run("select outdex.wait('by_twon', %s, '30s')", token)

    # With a single snapshot for the whole transaction, the wait could only time out.
    with direct.store.session() as reader, pytest.raises(psycopg2.Error, match="READ COMMITTED"):
        reader.run("begin isolation level repeatable read; select")
        applied(reader, source.value("select outdex.token()"))


def test_a_wait_inside_the_transaction_that_took_the_token_fails_at_once(direct):
    source = direct.add_source(customers(5))
    direct.stores = direct.sources
    direct.launch(BY_TOWN)
    with source.session() as session:
        token = session.value("begin; update customers set town = 'Bergen'; select outdex.token()")
        with pytest.raises(psycopg2.errors.InvalidTransactionState, match="Commit first"):
            session.run("savepoint s; select outdex.wait('by_town', %s, '1h')", token)
        session.run("rollback to s; commit")
        assert session.value("select outdex.wait('by_town', %s, '60s')", token)


def test_a_token_from_a_promoted_standby_is_not_covered_by_its_old_primarys_marks(direct):
    with contextlib.closing(Postgres()) as primary:
        source = direct.add_source(customers(), server=primary)
        daemon = direct.launch(BY_TOWN)
        before = source.value("update customers set town = 'replicated' where id = 1 returning outdex.token()")
        with contextlib.closing(Postgres(standby_of=primary)) as standby:
            standby.program("pg_ctl", "promote", "--pgdata", standby.data)
            promoted = standby.database(source.name)
            after = promoted.value("update customers set town = 'promoted' where id = 2 returning outdex.token()")
            writer = int(after.split(":")[1])
            until(lambda: source.value("select pg_current_xact_id()::text::bigint") > writer)
            direct.wait()
            assert not direct.store.value("select outdex.wait('by_town', %s, '0')", after)

            daemon.stop()
            primary.stop()
            direct.sources["main"] = promoted
            # The slow refill keeps the new primary's marks from covering anything.
            direct.apply(BY_TOWN, "--take-over", backfill_rate=1)
            daemon, lineage = direct.start(), promoted.value("select outdex.lineage()")
            until(lambda: direct.store.value("select bool_and(lineage = %s) from outdex.marks", lineage))
            assert not direct.store.value("select outdex.wait('by_town', %s, '0')", after)

            daemon.stop()
            direct.apply(BY_TOWN)
            direct.start()
            for token in (after, before):
                assert direct.store.value("select outdex.wait('by_town', %s, '60s')", token)
            assert direct.store.value("select town from by_town where id = 2") == "promoted"
            direct.daemons[-1].stop()
