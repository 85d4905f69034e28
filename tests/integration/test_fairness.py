"""One table's work holds up no other's, long work ends, and none of it grows without bound."""

import pytest

from support.indexes import assert_indexes, await_entry
from support.waiting import meanwhile, until

OTHER = "create table other (id int primary key, v int); insert into other values (1, 0);"
BY_V = {"by_v": {"table": "other", "key": ["v"]}}
SLOW = """create function score(n int) returns int language plpgsql immutable as $$
          begin perform pg_sleep(0.01) where n > 0; return n; end $$;
          create table docs (id int primary key, n int, shelf int default 1);
          create table shelves (id int primary key, n int); insert into shelves values (1, 0);"""
SCORE = "score(n + (select n from shelves where shelves.id = shelf))"
SCORED = {"docs": {"derive": {"score": SCORE}, "watch": {"shelves": "select id from docs where shelf = changed.id"}}}
BY_SCORE = {"by_score": {"table": "docs", "key": ["score"]}}
FAMILY = """create table parents (id int primary key, name text); insert into parents values (1, 'a');
            create table children (id int primary key, parent int); create index on children (parent);"""
NAME = "(select name from parents where parents.id = parent)"
NAMED = {"children": {"derive": {"name": NAME},
                      "watch": {"parents": "select id from children where parent = changed.id"}}}
BY_NAME = {"by_name": {"table": "children", "key": ["name"]}}
BY_NAME_QUERY = {"by_name": f"select {NAME} as name, id from children"}


def overtake(site):
    """Returns once a change to the other table is covered."""
    token = site.sources["main"].value("update other set v = v + 1; select outdex.token()")
    assert site.store.value("select outdex.wait('by_v', %s, '60s')", token)
    assert site.store.run("select v from by_v") == site.sources["main"].run("select v from other")


@pytest.mark.slow_variants
@pytest.mark.parametrize("work", ["backfill", "update docs set n = 1", "update shelves set n = 1"])
def test_slow_rows_are_overtaken(direct, work):
    """They would take five minutes, so the other table's change can arrive only by passing them."""
    source = direct.add_source(OTHER + SLOW + f"insert into docs select n, {int(work == 'backfill')} "
                                              "from generate_series(1, 30000) n")
    direct.apply(BY_V | BY_SCORE, tables=SCORED)
    direct.start()
    if work != "backfill":
        direct.wait()
        source.run(work)
    await_entry(direct, "by_score", "score = 1")
    overtake(direct)
    token = source.value("select outdex.token()")
    overtake(direct)
    assert not direct.store.value("select outdex.wait('by_score', %s, '0s')", token)


@pytest.mark.sanitize
def test_a_table_that_lags_loses_nothing_to_a_kill(site):
    source = site.add_source(OTHER + SLOW + "insert into docs select n, 0 from generate_series(1, 300) n")
    daemon = site.launch(BY_V | BY_SCORE, tables=SCORED)
    source.run("update docs set n = 1")
    await_entry(site, "by_score", "score = 1")
    overtake(site)
    until(lambda: not source.value("select count(*) from outdex.outbox where key = '1' and xid::xid in "
                                   "(select xmin from other)"))
    daemon.kill()
    source.run("update docs set n = 0 where id % 2 = 0")
    site.start()
    assert_indexes(site, {"by_score": "select n as score, id from docs"})
    until(lambda: not source.value("select count(*) from outdex.outbox"))


def test_a_locked_table_is_overtaken_and_costs_the_others_nothing(direct):
    source = direct.add_source(OTHER + FAMILY)
    daemon = direct.launch(BY_V | BY_NAME, tables=NAMED)
    with source.session() as locker:
        locker.run("begin; lock table parents")
        source.run("insert into children select n, 1 from generate_series(1, 20000) n")
        overtake(direct)
    assert_indexes(direct, BY_NAME_QUERY)
    assert daemon.metric("outdex_records_published_total", table="public.other") == 2
    assert daemon.metric("outdex_records_published_total", table="public.children") == 20000
    until(lambda: not source.value("select count(*) from outdex.outbox"))


def test_a_backfill_ends_though_its_table_grows_faster(direct):
    """Each tenant's rows grow at their end, and only one of those ends is the table's."""
    source = direct.add_source("""create table log (tenant int, id serial, primary key (tenant, id));
                                  insert into log select n % 2 from generate_series(1, 400) n""")
    direct.apply({"by_id": {"table": "log", "key": ["id"]}}, backfill_rate=200)
    with meanwhile(lambda: source.run("insert into log select n % 2 from generate_series(1, 100) n"), pause=0.1):
        direct.start()
        direct.wait()
    assert_indexes(direct, {"by_id": "select id, tenant from log"})


@pytest.mark.slow_variants
@pytest.mark.parametrize("reload", [
    "truncate parents; insert into parents values (1, random())",
    "drop table parents; create table parents (id int primary key, name text); "
    "insert into parents values (1, random())"])
def test_a_refill_ends_though_its_cause_keeps_coming(direct, reload):
    source = direct.add_source(FAMILY + "insert into children select n, 1 from generate_series(1, 600) n")
    daemon = direct.launch(BY_NAME, tables=NAMED, backfill_rate=400)

    def published():
        return daemon.metric("outdex_records_published_total", table="public.children")

    def reload_and_await_rows():
        """On a slow machine the relay would otherwise do nothing but follow migrations."""
        before = published()
        source.run(reload)
        until(lambda: published() > before)

    source.run(reload)
    with meanwhile(reload_and_await_rows, pause=0.5):
        direct.wait()
        assert not direct.store.value("select count(*) from by_name where name = 'a'")
    assert_indexes(direct, BY_NAME_QUERY)


def test_a_blocked_store_does_not_multiply_a_join(direct):
    source = direct.add_source(OTHER + FAMILY + "insert into children select n, 1 from generate_series(1, 20000) n")
    direct.launch(BY_V | BY_NAME, tables=NAMED)
    with direct.store.session() as locker:
        locker.run("begin; lock table by_name in share mode")
        for name in "bcd":
            source.run("update parents set name = %s", name)
            overtake(direct)
            assert source.value("select count(*) from outdex.outbox") < 20
            assert source.value("select coalesce(sum(cardinality(keys)), 0) from outdex.refill_keys") <= 20000
    assert_indexes(direct, BY_NAME_QUERY)


@pytest.mark.parametrize("rows, width", [(400, 40_000), (1, 9_000_000),
                                         pytest.param(4200, 40_000, marks=pytest.mark.slow)])
def test_wide_watched_rows_come_in_small_pages(direct, rows, width):
    source = direct.add_source(f"""
        create table orders (id int primary key); insert into orders select generate_series(1, {rows});
        create table notes (id int primary key, doc jsonb); create index on notes (((doc->'order')::int));
        insert into notes select id, jsonb_build_object('order', id, 'state', 'new', 'body', repeat('x', {width}))
        from orders""")
    state = "(select min(doc->>'state') from notes where (doc->'order')::int = orders.id)"
    daemon = direct.launch({"by_state": {"table": "orders", "key": ["state"]}}, tables={"orders": {
        "derive": {"state": state}, "watch": {"notes": "select (changed.doc->'order')::int"}}})
    before = daemon.peak_mebibytes()
    source.run("""update notes set doc = doc || '{"state": "done"}'""")
    assert_indexes(direct, {"by_state": f"select {state} as state, id from orders"})
    assert daemon.peak_mebibytes() - before < 32
