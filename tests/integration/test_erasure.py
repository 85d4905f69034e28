"""What leaves an index also leaves Kafka and the dead letters, however it left."""

import pytest

from support.indexes import assert_indexes, entry_count, index_field, parked
from support.messages import published_rows, row_message, surviving_rows, version, write_topic
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers, noise, traffic
from support.tenants import BY_EMAIL, BY_EMAIL_QUERY, EVERY_TENANT, tenant, tenants
from support.waiting import meanwhile, until

NO_EMAIL = {"by_town": BY_TOWN["by_town"] | {"include": []}}
NO_EMAIL_QUERY = {"by_town": "select town, id from customers"}


def source_keys(site, query="select id::text from customers"):
    return {(name, *row) for name, source in site.sources.items() for row in source.run(query)}


def await_erasure(site, index="by_town", **query):
    until(lambda: set(surviving_rows(site, index)) == source_keys(site, **query))


def assert_replayable(site, queries=BY_TOWN_QUERY):
    site.command("rebuild", *queries, "--from", "topic")
    assert_indexes(site, queries)


@pytest.mark.sanitize
@pytest.mark.either_capture
def test_rows_that_a_refill_finds_gone_leave_the_topic(brokered):
    source, _ = brokered.add_source(customers(), "eu"), brokered.add_source(customers(30), "us")
    brokered.launch(BY_TOWN)
    for change in ("begin; create temp table kept as select * from customers where id % 2 = 0; truncate customers;"
                   "insert into customers table kept; commit",
                   "create table fresh (like customers including all); insert into fresh select * from customers "
                   "where id < 90; drop table customers; alter table fresh rename to customers",
                   "alter table customers alter id type int using id + 1000"):
        source.run(change)
        assert_indexes(brokered, BY_TOWN_QUERY)
        await_erasure(brokered)
    assert_replayable(brokered)


def test_a_purge_that_a_kill_interrupts_is_finished_and_spares_rows_that_return(brokered):
    source = brokered.add_source(customers(3000))
    brokered.launch(BY_TOWN).stop()
    brokered.write_file(BY_TOWN, backfill_rate=500)
    source.run("truncate customers")
    daemon = brokered.start()
    until(lambda: any(message.value is None for message in published_rows(brokered, "by_town")))
    daemon.kill()
    brokered.write_file(BY_TOWN)
    brokered.start()
    with meanwhile(traffic(source, ids=3000)):
        until(lambda: not source.value("select outdex.has_refills('public.customers')"))
    assert_indexes(brokered, BY_TOWN_QUERY)
    await_erasure(brokered)


PARTITIONS = """create table users (id int primary key, email text) partition by range (id);
                create table old_users partition of users for values from (0) to (3000);
                create table new_users partition of users for values from (3000) to (4000);
                insert into users select n, 'user' || n from generate_series(1, 3010) n"""
LARGE_TENANT = tenants(2) + "insert into tenant_1.users (id, email) select n, n from generate_series(101, 3000) n"


@pytest.mark.slow
@pytest.mark.parametrize("schema, table, loss, survivors", [
    (PARTITIONS, "users", "drop table old_users", "users"),
    (LARGE_TENANT, "tenant_*.users", "drop schema tenant_1 cascade", "tenant_0.users"),
], ids=["partition", "tenant"])
def test_deletes_that_an_index_took_from_an_aborted_transaction_reach_the_topic(brokered, schema, table, loss,
                                                                                survivors):
    """Only the index can name those rows, and it has lost them by the time of the next relay."""
    source, indexes = brokered.add_source(schema), {"by_email": {"table": table, "key": ["email"]}}
    brokered.launch(indexes).stop()
    brokered.write_file(indexes, backfill_rate=500)
    daemon, entries = brokered.start(), entry_count(brokered, "by_email")
    source.run(loss)
    until(lambda: entry_count(brokered, "by_email") < entries - 100)
    daemon.kill()
    brokered.write_file(indexes)
    daemon = brokered.start()
    brokered.wait()
    brokered.command("rebuild", "by_email", "--from", "topic")
    brokered.assert_exact("by_email", "email, id", f"select email, id from {survivors}")
    assert "publishing all rows" not in daemon.log
    assert not source.value("select count(*) from outdex.refill_keys")


@pytest.mark.slow
@pytest.mark.parametrize("deleted, migration, repair", [
    (5, "drop schema tenant_1 cascade", None),
    (5, "lock tenant_1.users; alter schema tenant_1 rename to tenant_2", None),
    (5, "truncate tenant_1.users", None),
    (5, "alter table tenant_1.users alter id type text", "alter table tenant_1.users alter id type int using id::int"),
    (70000, "drop schema tenant_1 cascade", None),
], ids=["dropped", "renamed", "truncated", "left_out", "too_many_keys"])
def test_deletes_that_wait_for_a_locked_tenant_reach_the_topic_whatever_the_migration(brokered, deleted, migration,
                                                                                      repair):
    source = brokered.add_source(EVERY_TENANT + tenant("tenant_0") + tenant("tenant_1", rows=deleted + 10))
    brokered.launch(BY_EMAIL).stop()
    source.run("delete from tenant_1.users where id > 10")
    # This is the state that a relay leaves if it stops after the index has applied its deletes, but before its commit.
    brokered.store.run("delete from by_email where _schema = 'tenant_1' and id > 10")
    with source.session() as session:
        session.run("begin;" + migration)
        brokered.start()
        until(lambda: source.value("select not exists (select from outdex.outbox) or bool_or(deferred_keys <> '{}') "
                                   "from outdex.tenants"))
        session.run("commit")
    if repair:
        until(lambda: source.value("select count(problem) from outdex.tenants"))
        source.run(repair)
    assert_indexes(brokered, BY_EMAIL_QUERY)
    await_erasure(brokered, "by_email",
                  query="select * from every_tenant('select id::text from users') t (_schema text, id text)")


def test_the_keys_of_an_earlier_identity_leave_the_topic(brokered):
    source = brokered.add_source(customers(50) + "alter table customers alter email set not null, add unique (email)")
    brokered.launch(BY_TOWN)
    with brokered.store.session() as reader:  # It holds the swap up.
        reader.run("begin isolation level repeatable read; select count(*) from by_town")
        brokered.apply(BY_TOWN, tables={"customers": {"identity": ["email"]}})
        await_erasure(brokered, query="select email from customers")
        mark = source.value("select last_value from outdex.last_version")
        until(lambda: brokered.store.value("select min(version) from outdex.marks") > mark)
        assert entry_count(brokered, "by_town") == 50
    assert_indexes(brokered, {"by_town": "select town, email from customers"})

    source.run("alter table customers alter email type int using id")
    brokered.apply(BY_TOWN, tables={"customers": {"identity": ["email"]}})
    await_erasure(brokered, query="select email::text from customers")
    assert_indexes(brokered, {"by_town": "select town, email from customers"})
    assert not brokered.dead_letters()


def test_a_dropped_tenant_that_no_index_can_list_leaves_the_topic(brokered):
    source = brokered.add_source(tenants(3))
    brokered.launch({"by_email": BY_EMAIL["by_email"] | {"where": "id < 5"}})
    source.run("drop schema tenant_1 cascade")
    await_erasure(brokered, "by_email", query=f"select _schema, id::text from ({BY_EMAIL_QUERY['by_email']}) t")


@pytest.mark.slow_variants
@pytest.mark.parametrize("way", ["uninstalled", "left running", "taken from the table"])
def test_a_retired_source_leaves_the_topic_and_can_come_back(brokered, way):
    brokered.add_source(customers(20), "new")
    old = brokered.add_source(customers(30), "old")
    daemon = brokered.launch(BY_TOWN)
    if way == "uninstalled":
        brokered.command("uninstall", "--source", "old")
    if way == "taken from the table":
        changes = brokered.apply(BY_TOWN, "--prune", tables={"customers": {"sources": ["new"]}}).stdout
    del brokered.sources["old"]
    if way != "taken from the table":
        changes = brokered.apply(BY_TOWN, "--prune").stdout
    assert "delete the rows of source old" in changes
    assert set(surviving_rows(brokered, "by_town")) == source_keys(brokered)
    assert_indexes(brokered, BY_TOWN_QUERY)
    if way == "left running":
        until(lambda: daemon.log.count("started, with Kafka") == 2)

    brokered.sources["old"] = old
    brokered.apply(BY_TOWN | {"by_name": {"table": "customers", "key": ["town"]}})
    assert_indexes(brokered, BY_TOWN_QUERY | {"by_name": "select town, id from customers"})
    assert set(surviving_rows(brokered, "by_town")) == source_keys(brokered)


def test_what_a_retired_source_published_afterwards_leaves_when_it_is_uninstalled(brokered):
    brokered.add_source(customers(20), "new")
    old = brokered.add_source(customers(30), "old")
    brokered.launch(BY_TOWN)
    both, brokered.file = brokered.file, brokered.directory / "later.yaml"  # The daemon keeps the older file.
    del brokered.sources["old"]
    brokered.apply(BY_TOWN, "--prune")
    old.run("update customers set town = 'late' where id = 1")
    until(lambda: ("old", "1") in surviving_rows(brokered, "by_town"))
    brokered.file = both
    brokered.command("uninstall", "--source", "old")
    assert set(surviving_rows(brokered, "by_town")) == source_keys(brokered)


def test_a_removed_column_leaves_the_topic_and_the_dead_letters_after_one_apply(site):
    source = site.add_source(customers(20))
    by_name = {"by_name": {"table": "customers", "key": ["last_name"]}}
    site.launch(BY_TOWN | by_name, tables={"customers": {"carry": ["password"]}})
    source.run(f"update customers set last_name = {noise(9000)} where id = 1")
    site.wait()
    assert b"@example.com" in bytes(parked(site, "value")["by_name", 1])

    with site.store.session() as reader:  # The old build goes on serving while this holds the swap up.
        reader.run("begin isolation level repeatable read; select count(*) from by_town")
        site.apply(NO_EMAIL | by_name)
        token = source.value("update customers set email = 'late@example.com' where id = 2 returning outdex.token()")
        assert site.store.value("select outdex.wait('by_town', %s, '60s')", token)
        assert site.store.value("select email from by_town where id = 2") == "late@example.com"
    until(lambda: b"@example.com" not in bytes(parked(site, "value")["by_name", 1]))
    assert b"hash of" not in bytes(parked(site, "value")["by_name", 1])
    if site.kafka:
        until(lambda: {tuple(sorted(row)) for row in surviving_rows(site, "by_town").values()}
              == {("last_name", "town")})
    assert_indexes(site, NO_EMAIL_QUERY)
    assert site.json_lines("apply")[0]["changes"] == []


def test_a_removed_column_leaves_the_tenants_topic(brokered):
    brokered.add_source(tenants(2))
    brokered.launch({"by_email": BY_EMAIL["by_email"] | {"include": ["plan"]}})
    brokered.apply(BY_EMAIL)
    until(lambda: all(list(row) == ["email"] for row in surviving_rows(brokered, "by_email").values()))
    assert_indexes(brokered, BY_EMAIL_QUERY)
    assert brokered.json_lines("apply")[0]["changes"] == []


def test_the_topic_of_a_table_that_an_index_has_left_loses_its_values_and_then_goes(brokered):
    brokered.add_source(customers(20) + "create table others (like customers including all)")
    brokered.launch(BY_TOWN)
    topic, moved = index_field(brokered, "by_town", "topic"), {"by_town": BY_TOWN["by_town"] | {"table": "others"}}
    brokered.apply(moved)
    until(lambda: b"@example.com" not in b"".join(
        {each.key: each.value for each in brokered.kafka.read(topic)}.values()))
    assert f"delete topic {topic}" in brokered.apply(moved).stdout
    assert_indexes(brokered, {"by_town": "select town, email, id from others"})


@pytest.mark.sanitize
def test_verify_finds_and_repairs_what_the_topic_should_not_hold(brokered):
    source = brokered.add_source(customers(300))
    brokered.launch(BY_TOWN | {"by_email": {"table": "customers", "key": ["email"]}}, kafka={"partitions": 1})
    with meanwhile(traffic(source)):
        assert [line["topic"]["extra"] for line in brokered.json_lines("verify", "--topic")] == [0, 0]
    brokered.wait()

    old = min(map(version, published_rows(brokered, "by_town")))  # The workers take these for repeats.
    stale = {"town": "gone", "email": "gone@example.com"}
    write_topic(brokered, "by_town", [
        row_message(0, 1000, old, stale), row_message(0, "no number", old, stale),
        row_message(0, 7, old, stale, "retired"),
        row_message(0, 290, old, {"town": "town 3", "email": "290@example.com", "password": "removed"}),
        row_message(0, 291, old, None)])
    brokered.command("verify")
    found = brokered.json_lines("verify", "by_town", "--topic", expect=1)[0]["topic"]
    assert [found[kind] for kind in ("missing", "extra", "different", "repaired")] == [1, 3, 1, 0]
    assert "verify --topic --repair" in brokered.command("verify", "--topic", expect=1).stderr

    assert "repaired 5 of 5" in brokered.command("verify", "--topic", "--repair").stdout
    assert surviving_rows(brokered, "by_town") == {
        ("main", str(row)): {"town": town, "email": email}
        for row, town, email in source.run("select id, town, email from customers")}
    brokered.command("verify", "--topic")
    assert_replayable(brokered)


@pytest.mark.parametrize("old, new, using", [
    ("lpad(n::text, 4, '0')", "int", "id::int"),
    pytest.param("upper(md5(n::text))", "uuid", "id::uuid", marks=pytest.mark.slow),
    pytest.param("'c' || n", "int", "substr(id, 2)::int", marks=pytest.mark.slow)], ids=["int", "uuid", "unparsable"])
def test_keys_of_an_earlier_type_leave_the_topic_and_harm_no_entry(brokered, old, new, using):
    source = brokered.add_source("create table customers (id text primary key, town text, email text);"
                                 f"insert into customers select {old}, 't', 'e' from generate_series(1, 300) n")
    brokered.launch(BY_TOWN, audit="none").stop()
    source.run(f"alter table customers alter id type {new} using {using}")
    brokered.apply(BY_TOWN, audit="none")
    brokered.start()
    await_erasure(brokered)
    assert_indexes(brokered, BY_TOWN_QUERY)
    assert_replayable(brokered)
    assert not brokered.dead_letters()


def test_repair_spares_a_shard_that_only_some_of_the_topics_indexes_have(brokered):
    brokered.add_source(customers(20), "eu")
    brokered.launch({"a_forgotten": {"table": "customers", "key": ["town"]}} | BY_TOWN)
    brokered.add_source(customers(30), "us")
    brokered.apply(BY_TOWN)
    brokered.wait("by_town")
    brokered.command("verify", "--topic", "--repair")
    assert set(surviving_rows(brokered, "by_town")) == source_keys(brokered)


def test_a_topic_goes_with_its_only_source(brokered):
    brokered.add_source(customers(20), "new")
    brokered.add_source(customers(20) + "create table legacy as table customers;"
                        "alter table legacy add primary key (id)", "old")
    brokered.launch(BY_TOWN | {"by_legacy": {"table": "legacy", "key": ["email"]}},
                    tables={"legacy": {"sources": ["old"]}}).stop()
    topic = index_field(brokered, "by_legacy", "topic")
    del brokered.sources["old"]
    brokered.apply(BY_TOWN, "--prune")
    until(lambda: topic not in brokered.topics())
