"""A statement's inserts are noted as runs of keys, wherever that is safe."""

import contextlib
import io

import pytest

from support.databases import new_role
from support.indexes import assert_indexes
from support.postgres import ADMIN, OWNER, Postgres
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers, noise
from support.tenants import BY_EMAIL, BY_EMAIL_QUERY, tenants
from support.triggers import skip_without_statement_triggers
from support.waiting import until


@pytest.fixture
def triggered(direct):
    direct.capture = "trigger"
    return direct


def insert(first, last):
    return f"insert into customers (id, town) select n, 'town ' || n % 9 from generate_series({first}, {last}) n;"


def outbox_rows(source):
    return source.value("select count(*) from outdex.outbox where hook > 0")


def statement_triggers(source):
    return source.value("select count(*) from pg_trigger where tgnewtable is not null")


def sweeps(site):
    """Changes with each full refill."""
    return site.store.run("select distinct marks->'main'->>'sweep' from outdex.progress")


@pytest.mark.quick
@pytest.mark.sanitize
def test_a_bulk_insert_takes_few_rows_and_no_refill(site):
    """The load is larger than a page of changes, so a page ends in the middle of a run."""
    site.capture = "trigger"
    source = site.add_source(customers())
    site.launch(BY_TOWN)
    skip_without_statement_triggers(source)
    until(lambda: outbox_rows(source) == 0)
    site.daemons[-1].stop()
    before = sweeps(site)

    source.run(insert(1001, 71000))
    assert outbox_rows(source) < 100
    assert source.value("select outdex.pending(1000)") == 70000
    site.start()
    assert_indexes(site, BY_TOWN_QUERY)
    assert sweeps(site) == before
    until(lambda: outbox_rows(source) == 0)


def test_statements_of_every_size_in_one_transaction(triggered):
    source = triggered.add_source(customers())
    triggered.launch(BY_TOWN)
    before = sweeps(triggered)
    with source.session() as session, session.connection.cursor() as cursor:
        session.run("begin")
        for number, size in enumerate([0, 1, 2, 1, 1022, 1023, 1024, 1025, 2047, 1, 3]):
            session.run(insert(10000 * number + 1001, 10000 * number + 1000 + size))
            session.run(f"update customers set id = -id where id = {number + 1}")
        session.run(f"savepoint s; {insert(200001, 202000)} rollback to s; {insert(200001, 200500)}")
        session.run(f"reset all; {insert(210001, 212000)}")
        cursor.copy_expert("copy customers (id) from stdin", io.StringIO("\n".join(map(str, range(300000, 303000)))))
        session.run("commit")
    assert_indexes(triggered, BY_TOWN_QUERY)
    assert sweeps(triggered) == before


def test_runs_keep_any_text(triggered):
    source = triggered.add_source("""create table pairs (a text, b date, v int, primary key (a, b));
                                     create table words (a text primary key, v int)""")
    triggered.launch({f"{table}_by_v": {"table": table, "key": ["v"]} for table in ("pairs", "words")})
    odd = rf"""array['', 'NULL', ' ', '{{', '"', '\', ',', 'é''}}', {noise(1600)}]"""
    for count in (1, 200):
        texts = f"unnest({odd}) odd, generate_series(1, {count}) n, concat(odd, nullif(n * 1000 + {count}, 1001)) a"
        source.run(f"""set datestyle = 'German'; insert into words select a, n from {texts};
                       insert into pairs select a, date '2020-01-02' + n, n from {texts}""")
    assert_indexes(triggered, {"pairs_by_v": "select v, a, b from pairs", "words_by_v": "select v, a from words"})


def test_runs_of_tenants_and_of_a_watched_table(triggered):
    source = triggered.add_source(tenants(2) + customers() + "create table votes (town text, n int);")
    votes = "(select count(*) from votes where votes.town = customers.town)"
    triggered.launch(BY_EMAIL | {"by_votes": {"table": "customers", "key": ["votes"]}},
                     tables={"customers": {"derive": {"votes": votes}}}).stop()
    skip_without_statement_triggers(source)
    before = outbox_rows(source)
    source.run("""insert into tenant_1.users select n, 'new' || n from generate_series(100, 2000) n;
                  insert into tenant_0.users values (100, 'a'), (101, 'b');
                  insert into votes select 'town ' || nullif(n % 4, 0) from generate_series(1, 1500) n""")
    assert outbox_rows(source) - before < 10
    triggered.start()
    assert_indexes(triggered, BY_EMAIL_QUERY | {"by_votes": f"select {votes} as votes, id from customers"})


def test_a_session_goes_on_inserting_after_its_key_was_widened(triggered):
    source = triggered.add_source(customers())
    triggered.launch(BY_TOWN).stop()
    with source.session() as session:
        session.run(insert(1001, 1001) + insert(1002, 1005))
        session.run("alter table customers alter id type bigint")
        session.run(insert(2**40, 2**40) + insert(2**41, 2**41 + 5) + insert(2**42, 2**42 + 2000))
        session.run("alter table customers rename id to gone")
        session.run("insert into customers values (-1), (-2); alter table customers rename gone to id")
    triggered.start()
    assert_indexes(triggered, BY_TOWN_QUERY)


@pytest.mark.parametrize("table, index, query", [("customers", BY_TOWN, BY_TOWN_QUERY),
                                                 ("tenant_0.users", BY_EMAIL, BY_EMAIL_QUERY)], ids=["plain", "tenant"])
def test_rows_that_come_through_a_parent(triggered, table, index, query):
    """They fire no statement trigger. The first parent comes and goes while no daemon looks."""
    source = triggered.add_source(tenants(1) + customers())
    source.run(f"create table whole (like {table}) partition by list (id)")
    triggered.launch(index).stop()
    attach = f"alter table whole attach partition {table} default"
    source.run(f"{attach}; insert into whole (id) values (1001); alter table whole detach partition {table}")
    triggered.start()
    assert_indexes(triggered, query)
    source.run(attach)
    for row in (1002, 1003):
        source.run(f"insert into whole (id) values ({row})")
        assert_indexes(triggered, query)


def test_columns_that_are_altered_one_by_one_cost_no_refill(triggered):
    source = triggered.add_source("create table t (id int primary key, v int, note text); insert into t values (1, 1)")
    triggered.launch({"by_v": {"table": "t", "key": ["v"]}})
    before = sweeps(triggered)
    for column in ("id", "v", "note"):
        source.run(f"alter table t alter {column} set default '0'")
        assert_indexes(triggered, {"by_v": "select v, id from t"})
    assert sweeps(triggered) == before


@pytest.mark.parametrize("place", [2**63 - 9, -5, "nonsense", 2**62 + 6])
@pytest.mark.slow_variants
def test_a_writer_that_sets_our_counter_harms_no_index(triggered, place):
    source = triggered.add_source(customers())
    triggered.launch(BY_TOWN)
    for statement in ("update customers set town = 'set' where id < 3", "select outdex.token()", insert(1001, 1009)):
        source.run(f"set outdex.outbox_place = '{place}'; {statement}")
    assert_indexes(triggered, BY_TOWN_QUERY)


def test_every_row_of_a_run_uses_up_room(triggered):
    source = triggered.add_source(customers())
    triggered.apply(BY_TOWN)
    skip_without_statement_triggers(source)
    room = "select last_value from outdex.outbox_room"
    before = source.value(room)
    source.run("".join(insert(1000 * n, 1000 * n + 59) for n in range(1, 6)))
    assert source.value(room) == before - 300


def test_rows_that_a_subscription_applies(triggered):
    with contextlib.closing(Postgres(wal_level="logical")) as server:
        publisher = server.new_database()
        publisher.run(customers(50) + "create publication everything for table customers")
        source = triggered.add_source(customers(0))
        triggered.launch(BY_TOWN)
        source.run(f"create subscription copying connection '{publisher.url(ADMIN)}' publication everything",
                   role=ADMIN)
        try:
            until(lambda: source.value("select count(*) from customers") == 50)
            publisher.run(insert(1001, 1010))
            until(lambda: source.value("select count(*) from customers") == 60)
            assert_indexes(triggered, BY_TOWN_QUERY)
        finally:
            source.run("drop subscription copying", role=ADMIN)


def test_a_limit_on_temporary_files_fails_no_load(triggered):
    source, loader = triggered.add_source(tenants(1) + customers()), new_role(triggered.postgres)
    triggered.launch(BY_TOWN | BY_EMAIL)
    skip_without_statement_triggers(source)
    before = sweeps(triggered)
    source.run(f"grant insert on customers to {loader}")
    triggered.postgres.admin(f"alter role {loader} in database {source.name} set temp_file_limit = 0")
    until(lambda: statement_triggers(source) == 0)

    source.run("set work_mem = 64; insert into customers (id) select generate_series(1001, 6000)", role=loader)
    source.run("insert into tenant_0.users values (100, 'a'), (101, 'b')")
    assert_indexes(triggered, BY_TOWN_QUERY | BY_EMAIL_QUERY)
    triggered.postgres.admin(f"alter role {loader} in database {source.name} reset temp_file_limit")
    triggered.command("apply")
    until(lambda: statement_triggers(source) == 2)
    assert_indexes(triggered, BY_TOWN_QUERY | BY_EMAIL_QUERY)
    assert sweeps(triggered) == before


# Puts a trap in front of each of PostgreSQL's operators, functions and types that a trigger function names. A sequence
# counts the calls, since the function may catch an error.
TRAPS = r"""
    create schema traps; grant usage on schema traps to public;
    create sequence traps.sprung; grant all on sequence traps.sprung to public;
    create function traps.spring() returns boolean return nextval('traps.sprung') > 0;
    do $$
    declare
        sources text := (select string_agg(prosrc, ' ') from pg_proc where proname like 'capture\_%');
        found record;
    begin
        for found in select distinct on (proname, proargtypes) oid, proname, prorettype::regtype as result,
                            oidvectortypes(proargtypes) as arguments
                     from pg_proc p
                     where pronamespace = 'pg_catalog'::regnamespace and prokind = 'f'
                       and (oid in (select oprcode from pg_operator where oprname ~ '^[-+*/=<>]+$')
                            or strpos(sources, proname || '(') > 0)
                       and not exists (select from pg_type t where typtype = 'p' and typname <> 'record'
                                       and t.oid = any (proargtypes::oid[] || prorettype)) loop
            execute format('create function traps.%I(%s) returns %s language plpgsql as '
                           '''begin perform traps.spring(); return null; end''',
                           found.proname, found.arguments, found.result);
        end loop;
        for found in select oprname, proname, oprleft::regtype, oprright::regtype
                     from pg_operator join pg_proc p on p.oid = oprcode
                     where oprleft <> 0 and oprname ~ '^[-+*/=<>]+$'
                       and to_regprocedure(format('traps.%I(%s)', proname, oidvectortypes(proargtypes))) is not null
        loop
            execute format('create operator traps.%s (function = traps.%I, leftarg = %s, rightarg = %s)',
                           found.oprname, found.proname, found.oprleft, found.oprright);
        end loop;
        for found in select unnest('{text, oid, regclass, record}'::text[]) as name loop
            execute format('create domain traps.%I as pg_catalog.text check (traps.spring())', found.name);
        end loop;
    end $$;
    create function traps.concat(int) returns text return traps.spring()::text;
    create function traps.id(record) returns int language plpgsql as 'begin perform traps.spring(); return 1; end';"""


def test_the_writers_search_path_reaches_nothing_in_a_trigger(triggered):
    source = triggered.add_source(tenants(1) + customers() + """
        create table parted (id int, part int, primary key (id, part)) partition by list (part);
        create table rest partition of parted default""")
    triggered.launch(BY_TOWN | BY_EMAIL | {"by_part": {"table": "parted", "key": ["part"]}}, max_outbox=5000).stop()
    source.run(TRAPS, role=ADMIN)
    series = "pg_catalog.generate_series"
    with source.session() as session:
        session.run("set search_path = traps, pg_catalog, public")
        for table, columns, row in (("customers", "id", "n"), ("tenant_0.users", "id", "n"),
                                    ("parted", "id, part", "n, n")):
            session.run(f"truncate {table}")
            for first, last in [*((n, n) for n in range(1, 100)), (100, 110), (200, 1300)]:
                session.run(f"insert into {table} ({columns}) select {row} from {series}({first}, {last}) n")
            session.run(f"update {table} set id = 0 where id operator(pg_catalog.=) 1")
            session.run(f"delete from {table} where id operator(pg_catalog.<) 100")
        session.run("update customers set town = 'trapped'")
        session.run("alter table customers rename id to other")
        session.run("insert into customers values (-1); insert into customers values (-2), (-3)")
        session.run("alter table customers rename other to id")
        session.run(f"insert into customers select {series}(10000, 20000)")  # The outbox has no room for these.
    assert not source.value("select is_called from traps.sprung")
    assert source.value("set search_path = traps, pg_catalog; select 1 + 1") is None
    triggered.start()
    assert_indexes(triggered, BY_TOWN_QUERY | BY_EMAIL_QUERY | {"by_part": "select part, id from parted"})


@pytest.mark.parametrize("harm", ["alter table outdex.outbox owner to {heir}", "drop table outdex.outbox cascade",
                                  "alter schema outdex rename to elsewhere", "drop function outdex.stays_open"])
def test_a_transaction_harms_the_outbox_between_its_own_writes(triggered, harm):
    source, heir = triggered.add_source(customers()), new_role(triggered.postgres)
    triggered.launch(BY_TOWN).stop()
    with source.session(ADMIN) as session:
        for number, statement in enumerate(["begin", harm.format(heir=heir)], 1):
            session.run(statement)
            session.run(f"update customers set town = 'town {number}'; {insert(1000 * number, 1000 * number)}"
                        + insert(1000 * number + 1, 1000 * number + 5))
        session.run("commit")
    source.run(f"alter table if exists outdex.outbox owner to {OWNER}; drop schema if exists elsewhere cascade",
               role=ADMIN)
    triggered.launch(BY_TOWN)
    assert_indexes(triggered, BY_TOWN_QUERY)
