"""A refill always makes progress: it saves its cursor, and neither a failing index nor its own cost starts it again."""

import contextlib
import json

import pytest

from support.deployment import BINARY
from support.indexes import assert_indexes
from support.postgres import ADMIN, Postgres
from support.releases import RELEASES, released_binary
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import meanwhile, until

ROWS = 30000
BY_V = {"by_v": {"table": "t", "key": ["v"]}}
BY_V_QUERY = {"by_v": "select v, id from t"}
PLAIN = f"create table t (id int primary key, v int); insert into t select n, n from generate_series(1, {ROWS}) n;"
PARTITIONED = f"""
    create table t (id int primary key, v int) partition by range (id);
    create table small partition of t for values from (-9) to (1); insert into t values (0, 0);
    create table large (like t including all); insert into large select n, n from generate_series(1, {ROWS}) n;"""
ATTACH = "alter table t attach partition large for values from (1) to (maxvalue);"
REFUSE = """
    create function refuse() returns trigger language plpgsql as $$ begin raise 'no' using errcode = '55000'; end $$;
    create trigger refuse before insert on {} for each row execute function refuse()"""
# Every row's derived column comes from one watched row. Reading it is slow while a session holds the advisory lock.
FACTOR = """
    create table factor (id int primary key, n int); insert into factor values (1, 0);
    create function gated(n int) returns int language plpgsql immutable as $$
    begin perform pg_sleep(0.002) where n > 0 and not pg_try_advisory_xact_lock_shared(1); return n; end $$;"""
FROM_FACTOR = {"derive": {"n": "gated((select n from factor))"}, "watch": {"factor": "select id from t"}}


def rows_done(source, kind):
    """The rows of the table's refill of that kind, as of its saved cursor."""
    return source.value("select coalesce(max(rows_done), 0) from outdex.refills where kind = %s", kind)


def published(daemon):
    return daemon.metric("outdex_records_published_total") or 0


def restart_at_full_speed(site, daemon, source, kind, indexes=BY_V):
    """Kills the daemon in the middle of a refill. Returns the new daemon, and the rows that were done."""
    until(lambda: rows_done(source, kind))
    daemon.kill()
    done = rows_done(source, kind)
    site.write_file(indexes)
    return site.start(), done


@pytest.mark.sanitize
@pytest.mark.parametrize("kind, before, change", [
    ("table", PLAIN, "alter table t disable trigger user; alter table t enable trigger user"),
    ("partition", PARTITIONED, ATTACH),
    ("vanished", PARTITIONED + ATTACH, "alter table t detach partition large")])
def test_a_refill_goes_on_from_its_cursor(direct, kind, before, change):
    source = direct.add_source(before)
    direct.launch(BY_V).stop()
    source.run(change)
    direct.write_file(BY_V, backfill_rate=4000)
    daemon, done = restart_at_full_speed(direct, direct.start(), source, kind)
    assert_indexes(direct, BY_V_QUERY)
    assert 0 < done < ROWS and 0 < published(daemon) <= ROWS - done


@pytest.mark.slow
def test_a_purge_goes_on_from_its_cursor(brokered):
    source = brokered.add_source(PLAIN + f"insert into t select n, n from generate_series({ROWS + 1}, {3 * ROWS}) n")
    brokered.launch(BY_V).stop()
    source.run("truncate t")
    brokered.write_file(BY_V, backfill_rate=12000)
    daemon, done = restart_at_full_speed(brokered, brokered.start(), source, "topic")
    until(lambda: not source.value("select outdex.has_refills('public.t')"), seconds=120)
    assert 0 < published(daemon) <= 3 * ROWS - done
    brokered.command("verify", "--topic")


def test_the_rows_that_a_watched_change_touches_go_on_from_their_cursor(direct):
    source = direct.add_source(PLAIN + FACTOR)
    daemon = direct.launch({"by_n": {"table": "t", "key": ["n"]}}, tables={"t": FROM_FACTOR})
    with source.session() as gate:
        gate.run("select pg_advisory_lock(1)")
        source.run("update factor set n = 1")
        until(lambda: rows_done(source, "keys") and not source.value("select count(*) from outdex.outbox"))
        daemon.kill()
    done = rows_done(source, "keys")
    daemon = direct.start()
    assert_indexes(direct, {"by_n": "select 1 as n, id from t"})
    assert published(daemon) == ROWS - done and not source.value("select count(*) from outdex.refill_keys")


def test_a_token_waits_for_the_touched_rows_of_a_tenant_that_was_locked(direct):
    source = direct.add_source(FACTOR + "".join(
        f"create schema tenant_{name}; create table tenant_{name}.t (id int primary key); "
        f"insert into tenant_{name}.t select generate_series(1, 9000);" for name in "ab"))
    direct.launch({"by_n": {"table": "tenant_*.t", "key": ["n"]}}, tables={"tenant_*.t": FROM_FACTOR})
    with source.session() as gate, source.session() as locker:
        gate.run("select pg_advisory_lock(1)")
        token = source.value("update factor set n = 1; select outdex.token()")
        until(lambda: rows_done(source, "keys") > 1000)
        locker.run("begin; lock table tenant_b.t")
        gate.run("select pg_advisory_unlock(1)")
        until(lambda: not source.value("select outdex.has_refills('tenant_*.t')"))
        gate.run("select pg_advisory_lock(1)")
        locker.run("commit")
        until(lambda: rows_done(source, "keys") > 1000)
        assert not direct.store.value("select outdex.wait('by_n', %s, '0s')", token)
    assert direct.store.value("select outdex.wait('by_n', %s, '60s')", token)
    assert direct.store.run("select n, count(*) from by_n group by n") == [(1, 18000)]


def test_a_purge_that_is_queued_when_kafka_is_taken_away_just_ends(direct):
    source = direct.add_source(customers())
    direct.apply(BY_TOWN)
    source.run("select outdex.request_refill(id, 'a test', 'topic', false, below_version => 1) from outdex.tables")
    direct.start()
    until(lambda: not source.value("select outdex.has_refills('public.customers')"))
    assert_indexes(direct, BY_TOWN_QUERY)


def test_a_partition_that_is_detached_during_the_backfill_leaves_no_entries(site):
    source = site.add_source(PARTITIONED + ATTACH)
    site.apply(BY_V, backfill_rate=2000)
    daemon = site.start()
    until(lambda: site.store.value("select count(*) > 100 from by_v"))
    source.run("alter table t detach partition large")
    until(lambda: not source.value("select outdex.has_refills('public.t')"), seconds=120)
    assert_indexes(site, BY_V_QUERY)
    assert daemon.metric("outdex_resyncs_total") == 1


@pytest.mark.slow
@pytest.mark.parametrize("failing", ["another table's", "the same table's"])
def test_a_failing_index_holds_up_no_backfill(direct, failing):
    """The backfill lasts longer than the pauses between the retries of the failing index, each of which restarts the
    relay. That index misses rows if it is on the same table, and must notice."""
    source = direct.add_source(customers() + PLAIN)
    stuck = BY_TOWN if failing == "another table's" else {"by_id": {"table": "t", "key": ["id"], "include": ["v"]}}
    query = BY_TOWN_QUERY if stuck is BY_TOWN else {"by_id": "select id, v from t"}
    direct.launch(stuck).stop()
    direct.store.run(REFUSE.format(*stuck))
    direct.apply(stuck | BY_V, backfill_rate=3000)
    source.run("update customers set town = 'stuck' where id = 1")
    direct.start()
    source.run("alter table t disable trigger user; update t set v = -v where id % 9 = 0; "
               "alter table t enable trigger user")
    direct.wait("by_v")
    direct.store.run(f"drop trigger refuse on {next(iter(stuck))}")
    assert_indexes(direct, query | BY_V_QUERY)


def test_a_read_with_a_fixed_cost_does_not_shrink_to_one_row(direct):
    source = direct.add_source("""
        create table t (id int primary key, v int); insert into t select n, n from generate_series(1, 3000) n;
        create sequence reads;
        create function costly() returns int language plpgsql immutable as $$
        begin perform pg_sleep(0.25), nextval('public.reads'); return 1; end $$""")
    direct.launch({"by_k": {"table": "t", "key": ["k"]}}, tables={"t": {"derive": {"k": "v + (select costly())"}}},
                  audit="none")
    assert source.value("select last_value from reads") < 150
    assert_indexes(direct, {"by_k": "select v + 1 as k, id from t"})


def test_partitions_that_come_and_go_leave_no_prepared_statements(direct):
    """A `derive` runs in the relay's own session, and so can count them."""
    source = direct.add_source("""
        create table t (id int primary key) partition by range (id);
        create sequence statements;
        create function spy(id int) returns int language plpgsql as $$
        begin perform setval('public.statements', count(*)) from pg_prepared_statements; return id; end $$""")
    direct.launch({"by_n": {"table": "t", "key": ["n"]}}, tables={"t": {"derive": {"n": "spy(id)"}}}, audit="none")
    counts = []
    for n in range(8):
        source.run(f"drop table if exists p{n - 1 if n else 99}; create table p{n} (id int primary key); "
                   f"insert into p{n} values ({n}); "
                   f"alter table t attach partition p{n} for values from ({n}) to ({n + 1})")
        direct.wait()
        counts.append(source.value("select last_value from statements"))
    assert counts[2] > 1
    assert counts[-1] - counts[2] < 5  # A few statements are first needed late, but none is for one partition.


def test_rows_older_than_2_to_the_31_transactions_count_towards_the_rate(deploy):
    with contextlib.closing(Postgres(autovacuum="off")) as server, deploy() as site:
        source = site.add_source(PLAIN, server=server)
        source.run("vacuum freeze", role=ADMIN)
        server.stop()
        server.program("pg_resetwal", "-x", str(0x90000000), "-u", str(0x90000000), "-D", server.data)
        server.start()
        site.apply(BY_V)
        horizon_sql, page_sql, _ = source.run("select q.* from outdex.refills, outdex.scan_queries(number) q")[0]
        with source.session() as session:
            horizon = session.run(horizon_sql)[0]
            session.run("update t set v = 0 where id <= 3")
            session.run("prepare page as " + page_sql)
            (_, rows, _, unmetered), = session.run("execute page(null, 100, %s, %s)", *horizon)
        assert (rows, unmetered) == ("100", "3")


@pytest.mark.parametrize("release", RELEASES)
def test_a_backfill_that_a_release_left_unfinished_goes_on(direct, release):
    source = direct.add_source(PLAIN)
    direct.binary = released_binary(release)
    direct.apply(BY_V, backfill_rate=4000)
    daemon = direct.start()
    until(lambda: source.value("select resync_done from outdex.captures"))
    daemon.kill()
    done = source.value("select resync_done from outdex.captures")
    direct.binary = BINARY
    daemon = direct.launch(BY_V)
    assert_indexes(direct, BY_V_QUERY)
    assert published(daemon) == ROWS - done


def test_the_partitions_and_tenants_that_a_release_left_unfinished_are_refilled(direct):
    source = direct.add_source(PARTITIONED + """
        create table old partition of t for values from (-99) to (-9); insert into t values (-50, 0);
        create schema tenant_a; create table tenant_a.u (id int primary key, v int);
        insert into tenant_a.u values (1, 1);
        create schema tenant_b; create table tenant_b.u (id int primary key, v int);
        insert into tenant_b.u values (1, 1)""")
    indexes = BY_V | {"by_u": {"table": "tenant_*.u", "key": ["v"]}}
    direct.binary = released_binary("schema-3")
    direct.launch(indexes).stop()
    source.run(ATTACH + "drop table old; drop schema tenant_b cascade; create schema tenant_c; "
               "create table tenant_c.u (id int primary key, v int); insert into tenant_c.u values (7, 7)")
    direct.apply(indexes)
    assert source.value("select count(*) from outdex.rereads") == 4

    direct.binary = BINARY
    with meanwhile(lambda: source.run("update tenant_a.u set v = v + 1")):
        daemon = direct.launch(indexes)
    assert_indexes(direct, BY_V_QUERY | {"by_u": "select v, 'tenant_a' as _schema, id from tenant_a.u "
                                                 "union all select v, 'tenant_c', id from tenant_c.u"})
    assert not daemon.metric("outdex_resyncs_total")


@pytest.mark.quick
@pytest.mark.xdist_group("routines")
class TestTheRulesOfTheQueue:
    @pytest.fixture
    def queue(self, routines):
        """A session in which the one table has no refills, and in which it holds the relay's lease."""
        with routines.session() as session:
            session.run("begin; delete from outdex.refills; "
                        "insert into outdex.leases values ('relay', 1, null, '1 h', now())")
            yield session

    @staticmethod
    def request(queue, kind="table", marks_wait=True, new_columns=()):
        return queue.value("select outdex.request_refill(id, 'a test', %s, %s, %s::text[]) from outdex.tables",
                           kind, marks_wait, list(new_columns))

    @staticmethod
    def begin(queue, number):
        queue.run("select outdex.begin_refill(1, id, %s, generation) from outdex.tables, outdex.installation "
                  "where part = 'source'", number)

    @staticmethod
    def end(queue, number):
        queue.run("select outdex.advance_refill(1, id, %s, null, 0, 1) from outdex.tables", number)

    @staticmethod
    def state(queue):
        state = json.loads(queue.value("select outdex.refill_state(id)::text from outdex.tables"))
        return state | {"next": [refill["number"] for refill in state["next"]]}

    def test_a_refill_that_has_not_begun_serves_later_requests(self, queue):
        first = self.request(queue, marks_wait=False, new_columns=["a"])
        assert self.state(queue)["oldest_waiting"] is None
        assert self.request(queue, new_columns=["b"]) == self.request(queue, "partition") == first
        state = self.state(queue)
        assert (state["oldest_waiting"], sorted(state["new_columns"])) == (first, ["a", "b"])

    def test_a_running_refill_is_followed_and_not_restarted(self, queue):
        first = self.request(queue)
        self.begin(queue, first)
        second = self.request(queue, new_columns=["a"])
        assert self.state(queue)["next"] == [first] and self.request(queue) == second != first
        self.end(queue, first)
        state = self.state(queue)
        assert state["sweep"] and (state["next"], state["new_columns"]) == ([second], ["a"])

    def test_marks_that_waited_for_a_cancelled_refill_wait_for_its_replacement(self, queue):
        partition = self.request(queue, "partition")
        full = self.request(queue)
        state = self.state(queue)
        assert (state["next"], state["oldest_waiting"], state["newest_waiting"]) == ([full], partition, full)

    def test_deletes_wait_for_older_scans_only(self, queue):
        older, vanished, newer = (self.request(queue, kind) for kind in ("tenant", "vanished", "tenant"))
        assert self.state(queue)["next"] == [older]
        self.end(queue, older)
        assert self.state(queue)["next"] == [newer, vanished]

    def test_a_purge_pauses_while_deletes_wait_for_a_scan(self, queue):
        purge, scan = self.request(queue, "topic", marks_wait=False), self.request(queue, "tenant")
        assert self.state(queue)["next"] == [scan, purge]
        vanished = self.request(queue, "vanished")
        assert self.state(queue)["next"] == [scan]
        self.end(queue, scan)
        assert self.state(queue)["next"] == [purge, vanished]

    def test_a_partition_waits_only_for_a_full_refill_that_marks_wait_for(self, queue):
        for marks_wait in (False, True):
            full = self.request(queue, marks_wait=marks_wait)
            self.begin(queue, full)
            vanished = self.request(queue, "vanished")
            assert self.state(queue)["next"] == ([full] if marks_wait else [full, vanished])
            self.end(queue, full)
            assert self.state(queue)["next"] == [vanished]
            self.end(queue, vanished)
