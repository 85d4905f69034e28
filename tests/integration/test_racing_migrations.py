"""A migration commits while the relay is working out a table's layout after an earlier migration."""

import itertools

import psycopg2.errors
import pytest

from support.indexes import assert_indexes
from support.postgres import ADMIN
from support.triggers import skip_without_statement_triggers
from support.waiting import until

PARENTS = "create table public.parents (id int primary key, name text); insert into parents values (1, random());"
NAME_OF = """create function public.name_of(parent int) returns text language sql stable
             as 'select name from public.parents where id = parent';"""
CHILDREN = """create table {0} (id int primary key, parent int); create index on {0} (parent);
              insert into {0} select n, 1 from generate_series(1, 5) n;"""
JOIN = "(select name from parents where parents.id = parent)"
INSPECT_AGAIN = "alter table children disable trigger user"
# This causes an inspection that leaves the triggers in place.
ALTER_FUNCTION = """select set_config('lock_timeout', txid_current()::text, true);
                    alter function name_of set lock_timeout from current"""

# outdex creates a view to inspect a `derive`, and a function for each trigger. This stops it before the statement whose
# number is in `stop_at`, until that sequence changes. Sequences are used because they are not transactional.
STOP = """
    create sequence statements minvalue 0 start 1; create sequence stop_at minvalue 0 start 0;
    grant all on statements, stop_at to public;
    create function stop() returns event_trigger language plpgsql as $$
    declare
        number bigint := (select nextval('public.statements') where current_setting('application_name') ~ '^outdex');
    begin
        while number = (select last_value from public.stop_at) loop
            perform pg_sleep(0.01);
        end loop;
    end $$;
    create event trigger stop on ddl_command_start when tag in ('CREATE VIEW', 'CREATE FUNCTION')
    execute function stop()"""

# Each has the derive, the migration that starts the inspection, and the migration that runs beside the inspection.
CASES = {
    "a function is replaced": ("name_of(parent)", INSPECT_AGAIN, f"drop function name_of; {NAME_OF}"),
    "the triggers are disabled": ("name_of(parent)", ALTER_FUNCTION, INSPECT_AGAIN),
    "a missing column comes back": (JOIN, "alter table parents drop name", "alter table parents add name text"),
    "a missing table comes back": (JOIN, "drop table parents", PARENTS),
    "a joined table is hidden": (JOIN, f"drop table if exists front.parents; {INSPECT_AGAIN}",
                                 PARENTS.replace("public", "front")),
    "a joined table is replaced": (JOIN, INSPECT_AGAIN, f"drop table parents; {PARENTS}"),
}


def migrate_at(source, number, first, second):
    """Runs `second` while the relay is stopped before that statement. Tells whether the relay got so far."""
    known = source.value("select capture_id || layout::text from outdex.tables")
    source.run("select setval('statements', 0), setval('stop_at', %s)", number)
    source.run(first)
    until(lambda: source.value("select (select last_value from statements) = %s or capture_id || layout::text <> %s "
                               "from outdex.tables", number, known))
    is_stopped = source.value("select last_value from statements") == number
    try:
        source.run(f"set lock_timeout = '100ms'; {second}")
    except psycopg2.errors.LockNotAvailable:
        source.run("select setval('stop_at', 0)")
        source.run(second)
    source.run("select setval('stop_at', 0)")
    return is_stopped


def await_recovery(site):
    """The index is invalid while a table that it needs is missing."""
    until(lambda: site.command("wait", expect=None).returncode == 0)


@pytest.mark.slow_variants
@pytest.mark.parametrize("case", CASES)
def test_what_a_derive_reads_stays_watched(direct, case):
    derive, first, second = CASES[case]
    source = direct.add_source(PARENTS + NAME_OF + CHILDREN.format("children") + "create schema front")
    source.run(STOP, role=ADMIN)
    source.run(f"alter database {source.name} set search_path = front, public")
    # The second derive gives the relay a statement to stop at after it has inspected the first.
    direct.launch({"by_name": {"table": "children", "key": ["name"], "include": ["twice"]}}, audit="none",
                  tables={"children": {"derive": {"name": derive, "twice": "2 * id"}}})
    for number in itertools.count(1):
        is_stopped = migrate_at(source, number, first, second)
        await_recovery(direct)
        for write in "update parents set name = random()", "update children set id = id + 10":
            source.run(write)
            assert_indexes(direct, {"by_name": f"select {derive} as name, id, 2 * id as twice from children"})
        if not is_stopped:
            break
    assert number > 2


def test_a_table_that_becomes_a_parent_is_refused(direct):
    source = direct.add_source(CHILDREN.format("children"))
    source.run(STOP, role=ADMIN)
    direct.launch({"by_twice": {"table": "children", "key": ["twice"]}}, audit="none",
                  tables={"children": {"derive": {"twice": "2 * id"}}})
    assert migrate_at(source, 1, INSPECT_AGAIN, "create table heirs () inherits (children)")
    assert "old-style inheritance" in direct.command("wait", expect=1).stderr


@pytest.mark.slow_variants
@pytest.mark.parametrize("migration", [
    "create or replace function doubled(n int) returns int immutable return 3 * n",
    "alter type mood rename value 'sad' to 'calm'"])
def test_rows_that_change_while_triggers_are_renewed_are_refilled(direct, migration):
    """A setting of temp_file_limit makes the relay replace the triggers, which by itself needs no refill."""
    direct.capture = "trigger"
    source = direct.add_source("""create type mood as enum ('sad'); create table people (id int primary key, mood mood);
                                  insert into people values (1, 'sad');
                                  create function doubled(n int) returns int immutable return 2 * n""")
    source.run(STOP, role=ADMIN)
    direct.launch({"by_twice": {"table": "people", "key": ["twice"], "include": ["label"]}}, audit="none",
                  tables={"people": {"derive": {"twice": "doubled(id)", "label": "mood::text"}}})
    skip_without_statement_triggers(source)
    source.run("select setval('statements', 0), setval('stop_at', 1)")
    direct.postgres.admin(f"alter database {source.name} set temp_file_limit = -1")
    until(lambda: source.value("select last_value from statements"))
    source.run(migration)
    source.run("select setval('stop_at', 0)")
    assert_indexes(direct, {"by_twice": "select doubled(id) as twice, id, mood::text as label from people"})


def test_a_table_that_takes_the_name_during_a_lock_wait_is_captured(direct):
    source = direct.add_source(CHILDREN.format("children") + CHILDREN.format("spare"))
    direct.launch({"by_parent": {"table": "children", "key": ["parent"]}}, audit="none")
    with source.session() as migration, source.session() as observer:
        # The swap has its lock before the relay can notice the first migration.
        migration.run(f"begin; {INSPECT_AGAIN}; commit; begin; alter table children rename to former; "
                      "alter table spare rename to children")
        until(lambda: observer.value("select count(*) from pg_locks where relation = 'children'::regclass "
                                     "and not granted"))
        migration.run("commit")
    direct.wait()
    source.run("update children set parent = id")
    assert_indexes(direct, {"by_parent": "select parent, id from children"})
