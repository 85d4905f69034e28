"""A table's writers wait for no more than its row trigger takes, however many partitions it has."""

import pytest

from support.indexes import assert_indexes
from support.postgres import ADMIN
from support.waiting import until

PARTITIONS = 60
EVENTS = f"""
    create table events (id int primary key, kind varchar(10), size int) partition by range (id);
    do $$ begin for n in 0..{PARTITIONS - 1} loop
        execute format('create table events_%s partition of events for values from (%s) to (%s)',
                       n, n * 10, n * 10 + 10);
    end loop; end $$;
    insert into events select n, 'kind ' || n % 3, n from generate_series(0, {PARTITIONS * 10 - 1}) n;
    create table other (id int primary key);"""
BY_ID = {"by_id": {"table": "other", "key": ["id"]}}
BY_KIND = {"by_kind": {"table": "events", "key": ["kind"], "include": ["size"]}}
BY_KIND_QUERY = {"by_kind": "select kind, size, id from events"}

# Counts the triggers that are made or dropped by transactions that hold up the writers of the whole table.
SPY = """
    create table spied (xid xid8, triggers bigint);
    create function spy() returns event_trigger language plpgsql security definer as $$
    begin
        if exists (select from pg_locks where pid = pg_backend_pid() and relation = 'public.events'::regclass
                   and mode in ('ShareRowExclusiveLock', 'AccessExclusiveLock')) then
            if tg_event = 'sql_drop' then
                insert into public.spied select pg_current_xact_id(), count(*) from pg_event_trigger_dropped_objects()
                where object_identity like 'outdex_truncate%';
            else
                insert into public.spied values (pg_current_xact_id(), 1);
            end if;
        end if;
    end $$;
    create event trigger spy_creates on ddl_command_end when tag in ('CREATE TRIGGER') execute function spy();
    create event trigger spy_drops on sql_drop execute function spy()"""


@pytest.fixture
def source(direct):
    direct.capture = "trigger"
    return direct.add_source(EVENTS)


def triggers(source):
    return source.value("select count(*) from pg_trigger where tgname ~ '^outdex_(capture|truncate)_'")


@pytest.mark.parametrize("removal", ["prune", "uninstall"])
def test_the_partitions_own_triggers_come_and_go_while_writers_go_on(direct, source, removal):
    source.run(SPY, role=ADMIN)
    direct.apply(BY_KIND | BY_ID)
    assert triggers(source) == 2 * (PARTITIONS + 2)
    if removal == "prune":
        direct.apply(BY_ID, "--prune")
        assert triggers(source) == 2
        assert source.value("select count(*) from pg_proc where proname ~ '^capture_[0-9]'") == 1
    else:
        direct.command("uninstall")
        assert triggers(source) == 0
    assert 0 < source.value("select max(sum) from (select sum(triggers) from spied group by xid) each", role=ADMIN) < 25


@pytest.mark.parametrize("widening", [pytest.param("kind type varchar(20)", marks=pytest.mark.slow),
                                      "size type bigint"])
def test_a_wider_column_is_followed_while_a_writer_is_open(direct, source, widening):
    direct.launch(BY_KIND).stop()
    with source.session() as writer:
        writer.run("update events set size = 0 where id = 1")  # Its plans are now for the narrow type.
        source.run(f"alter table events alter {widening}")
        writer.run("update events set size = -1 where id = 2")
        writer.run("begin; update events set size = -2 where id = 3")
        direct.start()
        until(lambda: direct.store.value("select exists (select from by_kind where size = -1)"))
        assert_indexes(direct, BY_KIND_QUERY)
        writer.run("update events set size = -3 where id = 4; commit")
    assert_indexes(direct, BY_KIND_QUERY)
