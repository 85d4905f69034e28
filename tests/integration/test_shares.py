"""A large batch is written over several connections, and a small one in a single round trip."""

import pytest

from support.gate import GATE, closed_gate
from support.indexes import assert_indexes
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until

ROWS = 6000
LOAD = f"insert into customers (id, town, email) select n, 'new', n from generate_series(1001, {1000 + ROWS}) n;"
WRITERS = """
    create table writers (id int, pid int default pg_backend_pid(), attempt serial);
    create function note_writer() returns trigger language plpgsql as $$
    begin
        insert into public.writers (id) values (new.id);
        return new;
    end $$;
    create trigger note_writer before insert on by_town for each row execute function note_writer();"""


def worker_connections(store):
    return store.value("select count(*) from pg_stat_activity where datname = current_database() "
                       "and application_name = 'outdex worker'")


def launch(site, **settings):
    source = site.add_source(customers())
    site.launch(BY_TOWN, **settings)
    return source


def as_backlog(site, statement):
    """A worker that starts on a backlog gets large batches."""
    site.daemons[-1].stop()
    site.sources["main"].run(statement)
    if site.kafka:
        relay = site.start("--only", "relay")
        until(lambda: (relay.metric("outdex_records_published_total") or 0) >= ROWS)
        relay.stop()
    return site.start()


@pytest.mark.quick
@pytest.mark.sanitize
def test_a_backlog_is_written_over_several_connections(site):
    launch(site)
    site.store.run(WRITERS)
    daemon = as_backlog(site, LOAD)
    assert_indexes(site, BY_TOWN_QUERY)
    assert 2 <= site.store.value("select count(distinct pid) from writers") <= 4
    until(lambda: daemon.metric("outdex_records_applied_total") >= ROWS)


def test_spare_connections_can_be_turned_off(direct):
    launch(direct, spare_connections=0)
    direct.store.run(WRITERS)
    as_backlog(direct, LOAD)
    assert_indexes(direct, BY_TOWN_QUERY)
    assert direct.store.value("select count(distinct pid) from writers") == 1


@pytest.mark.slow
def test_idle_spare_connections_are_closed(direct):
    launch(direct).run(LOAD)
    until(lambda: worker_connections(direct.store) > 1)
    until(lambda: worker_connections(direct.store) == 1)


def test_a_store_with_no_room_for_more_connections(direct):
    source = launch(direct)
    direct.postgres.admin(f"alter database {direct.store.name} allow_connections false")
    try:
        source.run(LOAD)
        until(lambda: (direct.daemons[-1].metric("outdex_records_applied_total") or 0) >= 200 + ROWS)
    finally:
        direct.postgres.admin(f"alter database {direct.store.name} allow_connections true")
    assert_indexes(direct, BY_TOWN_QUERY)


@pytest.mark.sanitize
@pytest.mark.slow_with_kafka
def test_a_share_that_fails_parks_only_the_row_at_fault(site):
    launch(site)
    site.store.run("alter table by_town add constraint picky check (id <> 3000)")
    as_backlog(site, LOAD)
    assert_indexes(site, {"by_town": BY_TOWN_QUERY["by_town"] + " where id <> 3000"})
    assert site.dead_letters() == 1


def test_rows_in_different_shares_swap_values_under_a_unique_index(direct):
    source = direct.add_source(customers(0) + LOAD)
    direct.launch(BY_TOWN)
    direct.store.run("create unique index on by_town (email)")
    source.run(f"update customers set email = {2001 + ROWS} - id")
    assert_indexes(direct, BY_TOWN_QUERY)
    assert direct.dead_letters() == 0


def test_shares_commit_and_their_batch_does_not(site):
    source = launch(site)
    site.store.run("""
        create function refuse() returns trigger language plpgsql as $$
        begin
            if exists (select from public.by_town offset 1000) then
                raise 'not now' using errcode = '53100';
            end if;
            return new;
        end $$;
        create trigger refuse before update of marks on outdex.progress for each row execute function refuse()""")
    as_backlog(site, LOAD + "delete from customers where id < 100")
    until(lambda: site.store.value("select count(*) > 1000 from by_town"))
    token = source.value("update customers set town = 'moved' where id % 2 = 0; select outdex.token()")
    assert not site.store.value("select outdex.wait('by_town', %s, '200ms')", token)
    site.store.run("drop trigger refuse on outdex.progress")
    assert_indexes(site, BY_TOWN_QUERY)


def test_a_share_is_undone_if_another_process_has_moved_its_progress(direct):
    source = launch(direct)
    direct.store.run(GATE + WRITERS + """
        create function hold() returns trigger language plpgsql as $$
        begin
            perform public.gate('held');
            return null;
        end $$;
        create trigger hold after insert on by_town execute function hold()""")
    with closed_gate(direct.store):
        source.run(LOAD)
        until(lambda: direct.store.value("select count(*) >= 2 from pg_locks join pg_database d on d.oid = database "
                                         "where not granted and datname = current_database()"))
        undone = direct.store.value("select last_value from writers_attempt_seq")
        direct.store.run("update outdex.progress set serial = serial + 100")
    assert_indexes(direct, BY_TOWN_QUERY)
    assert direct.store.value("select min(attempt) from writers") > undone


@pytest.mark.sanitize
def test_a_small_batch_that_is_refused_only_at_its_commit(direct):
    source = launch(direct)
    direct.store.run("alter table by_town add unique (email) deferrable initially deferred")
    source.run("insert into customers (id, email) values (1001, '1@example.com'), (1002, 'free')")
    assert_indexes(direct, {"by_town": BY_TOWN_QUERY["by_town"] + " where id <> 1001"})
    assert direct.dead_letters() == 1
