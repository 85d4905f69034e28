"""One index over a schema for each tenant. Tenants come, change and go, and cost only their own rows."""

import pytest

from support.databases import catalog, column_types, new_role
from support.indexes import assert_indexes, await_entry, differences
from support.observed import problems
from support.postgres import ADMIN, OWNER
from support.shop import noise
from support.tenants import BY_EMAIL, BY_EMAIL_QUERY, EVERY_TENANT, tenant, tenants
from support.waiting import meanwhile, until

pytestmark = pytest.mark.slow_with_kafka

# Each change, and the most records that it may cost.
LIFE = [
    ("update tenant_0.users set email = 'moved' where id = 1; delete from tenant_1.users where id = 1", 2),
    ("update tenant_0.users set plan = 2; update other.users set email = 'unseen'", 0),
    (tenant("tenant_new"), 20),
    (tenant('"tenant_it\'s ""odd"", {very}"', columns="plan int, email text, id int primary key"), 20),
    ("create schema tenant_bare", 0),
    ("create table tenant_bare.users (like tenant_0.users including all)", 0),
    ("insert into tenant_bare.users values (1, 'first')", 1),
    ("drop schema tenant_2 cascade", 20),
    ("truncate tenant_3.users", 20),
    ("alter table tenant_4.users add note text", 0),
    ("vacuum full tenant_4.users", 0),
    ("alter schema tenant_5 rename to tenant_five; update tenant_five.users set email = 'at once' where id = 1", 41),
    ("update tenant_five.users set email = 'later' where id = 2", 1),
    ("alter schema tenant_five rename to gone", 20),
    ("alter schema other rename to tenant_other", 20),
    ("alter schema tenant_0 rename to held; alter schema tenant_4 rename to tenant_0; "
     "alter schema held rename to tenant_4", 40),
    ("drop schema tenant_new cascade;" + tenant("tenant_new", rows=5), 20),
    ("alter table tenant_1.users disable trigger user; delete from tenant_1.users where id < 9", 19),
]


def published(daemon):
    return daemon.metric("outdex_records_published_total")


@pytest.mark.sanitize
@pytest.mark.quick
def test_tenants_come_and_go_at_the_cost_of_their_own_rows(site):
    source = site.add_source(tenants(6) + tenant("tenant_large", rows=500) + tenant("other"))
    daemon = site.launch(BY_EMAIL)
    for change, most in LIFE:
        before = published(daemon)
        source.run(change)
        assert_indexes(site, BY_EMAIL_QUERY)
        assert published(daemon) - before <= most, change
    until(lambda: not source.value("select count(*) from pg_trigger where tgrelid = 'gone.users'::regclass"))
    assert "tenant_large" not in daemon.get("/metrics")[1] and not site.status()["problems"]


@pytest.mark.either_capture
def test_changes_with_no_daemon_and_a_restored_tenant_are_followed(site):
    source = site.add_source(tenants(4))
    site.launch(BY_EMAIL).kill()
    dump = source.server.directory / f"{source.name}.dump"
    source.server.program("pg_dump", "--format=custom", "--schema=tenant_0", "--file", dump, source.url())
    source.run(tenant("tenant_new") + "drop schema tenant_1 cascade; alter schema tenant_2 rename to tenant_two;"
               "truncate tenant_3.users; update tenant_0.users set id = id + 100")
    site.start()
    assert_indexes(site, BY_EMAIL_QUERY)

    source.server.program("pg_restore", "--clean", "--exit-on-error", "--dbname", source.url(), dump)
    assert_indexes(site, BY_EMAIL_QUERY)
    source.run("update tenant_0.users set email = 'after the restore' where id = 1")
    assert_indexes(site, BY_EMAIL_QUERY)


def test_a_tenant_that_lacks_a_column_is_named_and_holds_up_no_other(site):
    source = site.add_source(tenants(3) + "alter table tenant_2.users drop plan")
    by_plan = {"by_plan": {"table": "tenant_*.users", "key": ["plan"]}}
    assert "tenant_2" in site.apply(BY_EMAIL | by_plan).stderr
    site.start()
    source.run("update tenant_0.users set plan = 7; update tenant_2.users set email = 'moved'")
    assert_indexes(site, BY_EMAIL_QUERY)
    assert "tenant_2" in site.command("wait", "by_plan", "--timeout", "60s", expect=1).stderr
    assert site.store.run("select _schema, count(plan), count(*) from by_plan group by 1 order by 1") == [
        ("tenant_0", 20, 20), ("tenant_1", 0, 20)]
    problem, = site.status()["problems"]
    assert (problem["kind"], problem["tenants"]) == ("tenant", ["tenant_2"]) and '"plan"' in problem["message"]
    assert "tenant_2" in site.command("verify", "by_plan", expect=1).stdout

    source.run("alter table tenant_2.users add plan int default 3; alter table tenant_1.users rename plan to held")
    until(lambda: problems(site).get("tenant", {}).get("tenants") == ["tenant_1"])
    source.run("delete from tenant_1.users where id < 5; update tenant_1.users set held = 9")
    source.run("alter table tenant_1.users rename held to plan")
    assert_indexes(site, {"by_plan": "select * from every_tenant('select id, plan from users') t (_schema text, id "
                          "int, plan int)"})
    assert not site.status()["problems"] and not site.dead_letters()


def test_a_tenant_with_an_unlike_type_or_no_key_is_named_until_it_is_mended(direct):
    source = direct.add_source(tenants(2))
    direct.launch(BY_EMAIL)
    for harm, word, remedy in (("alter email type int using id", "another type", "alter email type text"),
                               ("drop constraint users_pkey", "not unique", "add primary key (id)")):
        source.run(f"alter table tenant_0.users {harm}; delete from tenant_0.users where random() < 0.3")
        assert word in until(lambda: problems(direct).get("tenant"))["message"]
        source.run(f"alter table tenant_0.users {remedy}")
        assert_indexes(direct, BY_EMAIL_QUERY)
        assert not problems(direct)


def test_tenants_are_widened_one_at_a_time(site):
    source = site.add_source(tenants(3, columns="id int primary key, email varchar(40)"))
    daemon = site.launch(BY_EMAIL)
    for number in range(2):
        source.run(f"alter table tenant_{number}.users alter email type varchar(90);"
                   f"update tenant_{number}.users set email = repeat('x', 90) where id = 1")
        assert_indexes(site, BY_EMAIL_QUERY)
    assert column_types(site.store, "by_email")["email"] == "character varying(90)"
    assert daemon.metric("outdex_resyncs_total") <= (1 if site.kafka else 2)  # With no topic, a rebuild takes one.
    assert site.json_lines("apply", "--dry-run")[0]["changes"] == []


def test_a_tenant_of_another_role_is_named_with_the_grant_that_it_needs(direct):
    source, role = direct.add_source(tenants(2)), new_role(direct.postgres)
    direct.launch(BY_EMAIL)
    source.run(tenant("tenant_own")
               + f"alter schema tenant_own owner to {role}; alter table tenant_own.users owner to {role}",
               role=ADMIN)
    problem = until(lambda: problems(direct).get("tenant"))
    assert problem["tenants"] == ["tenant_own"] and role in problem["message"] + problem["remedy"]
    assert f"GRANT {role} TO {OWNER}" in problem["remedy"]
    source.run("update tenant_0.users set email = 'moved'")
    await_entry(direct, "by_email", "email = 'moved'")

    direct.postgres.admin(f"grant {role} to {OWNER}")
    until(lambda: not problems(direct))
    assert_indexes(direct, BY_EMAIL_QUERY)


def test_a_daemon_with_a_role_of_its_own_follows_new_tenants(direct):
    source, role = direct.add_source(tenants(2)), new_role(direct.postgres)
    direct.apply(BY_EMAIL)
    source.run(f"grant usage on schema tenant_0, tenant_1 to {role}; "
               f"grant select on tenant_0.users, tenant_1.users to {role}")
    for database in (source, direct.store):
        database.run("select outdex.grant_run(%s)", role)
    direct.file.write_text(direct.file.read_text().replace(f"{OWNER}@", f"{role}@"))
    direct.start()
    source.run(tenant("tenant_new") + "drop schema tenant_0 cascade")
    problem = until(lambda: problems(direct).get("tenant"))
    assert problem["tenants"] == ["tenant_new"] and f"role {role} cannot read" in problem["message"]
    source.run(f"grant pg_read_all_data to {role}", role=ADMIN)
    until(lambda: not problems(direct))
    assert_indexes(direct, BY_EMAIL_QUERY)


def test_a_locked_tenant_holds_up_no_other(direct):
    source = direct.add_source(tenants(2))
    direct.launch(BY_EMAIL).stop()
    source.run("update tenant_0.users set email = 'waiting'")
    with source.session() as migration:
        migration.run("begin; alter table tenant_0.users add note text")
        direct.start()
        source.run("update tenant_1.users set email = 'moved'")
        await_entry(direct, "by_email", "email = 'moved'")
        direct.command("wait", "--timeout", "2s", expect=1)
        migration.run("commit")
    assert_indexes(direct, BY_EMAIL_QUERY)


@pytest.mark.parametrize("upkeep", ["cluster tenant_0.users using users_pkey", "alter table tenant_0.users add x int"],
                         ids=["rewrite", "migration"])
def test_a_tenant_that_is_locked_with_changes_unread_costs_only_those(direct, upkeep):
    source = direct.add_source(EVERY_TENANT + tenant("tenant_0", rows=500) + tenant("tenant_1"))
    direct.launch(BY_EMAIL).stop()
    source.run("update tenant_0.users set email = 'waiting' where id = 1; delete from tenant_0.users where id = 2")
    with source.session() as migration:
        migration.run("begin;" + upkeep)
        daemon = direct.start()
        source.run("update tenant_1.users set email = 'moved' where id = 1")
        await_entry(direct, "by_email", "email = 'moved'")
        migration.run("commit")
    assert_indexes(direct, BY_EMAIL_QUERY)
    assert published(daemon) < 50


def test_a_tenant_that_is_dropped_while_it_is_being_followed_leaves_nothing(direct):
    source = direct.add_source(tenants(2))
    direct.launch(BY_EMAIL).stop()
    source.run("update tenant_0.users set email = 'waiting'")
    with source.session() as migration:
        migration.run("begin; set statement_timeout = '60s'; drop schema tenant_0 cascade")
        direct.start()
        migration.run("""do $$ begin
            while not exists (select from pg_stat_activity where datname = current_database()
                              and query like '%follow_next_tenant%' and wait_event_type = 'Lock') loop
                perform pg_sleep(0.005), pg_stat_clear_snapshot();
            end loop;
        end $$; commit""")
    assert_indexes(direct, BY_EMAIL_QUERY)
    assert not problems(direct)


def test_a_scan_that_a_migration_interrupts_covers_no_token_early(direct):
    narrow = "id int primary key, email varchar({})"
    source = direct.add_source(tenants(1, columns=narrow.format(50)))
    direct.launch(BY_EMAIL, backfill_rate=200)
    token = source.value(tenant("tenant_new", rows=600, columns=narrow.format(49)) + "select outdex.token()")
    await_entry(direct, "by_email", "_schema = 'tenant_new'")
    source.run("alter table tenant_new.users alter email type varchar(50)")
    assert direct.store.value("select outdex.wait('by_email', %s, '60s')", token)
    assert not differences(direct, BY_EMAIL_QUERY)


def test_a_dropped_tenant_leaves_the_topic_although_it_lacked_a_column(brokered):
    source = brokered.add_source(tenants(3) + "alter table tenant_2.users drop plan")
    by_plan = {"by_plan": {"table": "tenant_*.users", "key": ["plan"], "include": ["email"]}}
    brokered.apply(by_plan)
    brokered.start()
    brokered.command("wait", "--timeout", "60s", expect=1)
    source.run("drop schema tenant_2 cascade")
    brokered.wait()
    brokered.apply(by_plan | BY_EMAIL)
    assert_indexes(brokered, BY_EMAIL_QUERY)


def test_a_tenants_partition_that_comes_and_goes_at_once_leaves_nothing(direct):
    source = direct.add_source(EVERY_TENANT + """create schema tenant_p;
        create table tenant_p.users (id int primary key, email text) partition by list (id)""")
    direct.launch(BY_EMAIL)
    for number, ending in enumerate(["truncate", "drop table"] * 2):
        source.run(f"create table tenant_p.p{number} partition of tenant_p.users for values in ({number})")
        source.run(f"insert into tenant_p.users values ({number}, 'brief')")
        await_entry(direct, "by_email", f"id = {number}")
        source.run(f"{ending} tenant_p.p{number}")
        assert_indexes(direct, BY_EMAIL_QUERY)


def test_a_watched_partition_that_comes_and_goes_at_once_leaves_nothing(direct):
    source = direct.add_source(tenants(1) + "update tenant_0.users set plan = id; "
                               "create table tenant_0.teams (id int primary key, name text) partition by list (id)")
    direct.launch({"by_team": {"table": "tenant_*.users", "key": ["team"]}}, tables={"tenant_*.users": {
        "derive": {"team": "(select name from teams where id = users.plan)"},
        "watch": {"teams": "select id from users where plan = changed.id"}}})
    for number in (1, 2):
        source.run(f"create table tenant_0.brief partition of tenant_0.teams for values in ({number});"
                   f"insert into tenant_0.teams values ({number}, 'red')")
        await_entry(direct, "by_team", "team = 'red'")
        source.run("drop table tenant_0.brief")
        assert_indexes(direct, {"by_team": "select 'tenant_0' as _schema, id, null::text as team from tenant_0.users"})


def test_a_write_that_meets_the_upkeep_of_a_tenants_partitions_arrives(direct):
    def part(number):
        return f"create table tenant_p.p{number} partition of tenant_p.users for values in ({number});"

    source = direct.add_source(EVERY_TENANT + "create schema tenant_p; create table tenant_p.users "
                               "(id int primary key, email text) partition by list (id);" + part(0) + part(1)
                               + "insert into tenant_p.users values (0, 'first'), (1, 'first')")
    direct.launch(BY_EMAIL)
    for number in range(2, 5):
        source.run(part(number) + f"drop table tenant_p.p{number - 2}; update tenant_p.users set email = '{number}';"
                   f"insert into tenant_p.users values ({number}, 'new')")
        assert_indexes(direct, BY_EMAIL_QUERY)


def test_joins_read_the_tenants_own_tables_and_shared_ones(site):
    def with_teams(schema):
        return tenant(schema) + f"""create table {schema}.teams (id int primary key, name text);
            insert into {schema}.teams values (1, '{schema} team'); update {schema}.users set plan = 1;
            create index on {schema}.users (plan);"""

    derived = "(select name from teams where id = users.plan) || (select name from plans where id = users.plan)"
    source = site.add_source(EVERY_TENANT + "create table plans as select 1 as id, 'free'::text as name;"
                             + with_teams("tenant_a") + with_teams("tenant_b"))
    site.launch({"by_label": {"table": "tenant_*.users", "key": ["label"]}}, tables={"tenant_*.users": {
        "derive": {"label": derived},
        "watch": dict.fromkeys(["teams", "plans"], "select id from users where plan = changed.id")}})
    query = {"by_label": f"select * from every_tenant('select id, {derived} from users') t (_schema text, id int, "
             "label text)"}
    for change in ("update tenant_a.teams set name = 'red'", with_teams("tenant_c"), "update plans set name = 'paid'",
                   "update tenant_c.teams set name = 'blue'", "truncate tenant_b.teams", "drop schema tenant_a cascade",
                   "update plans set name = 'gold'"):
        source.run(change)
        assert_indexes(site, query)


def test_every_command_works_across_shards_of_tenants(site):
    source, _ = site.add_source(tenants(3), "eu"), site.add_source(tenants(2), "us")
    before = catalog(source)
    site.write_file(BY_EMAIL)
    assert site.json_lines("advise", "tenant_*.users", "email")[0]["rows"] == 100
    daemon = site.launch(BY_EMAIL)
    assert site.json_lines("advise")[0]["indexes"]["by_email"]["entries"] == 100

    source.run("update tenant_2.users set email = 'wanted', plan = 5 where id = 7")
    source.run("update tenant_1.users set email = " + noise(6000) + " where id = 3")
    site.wait()
    found, = site.json_lines("get", "by_email", "wanted", "--fetch")
    assert (found["_source"], found["_schema"], found["_row"]["plan"]) == ("eu", "tenant_2", "5")
    letter, = site.json_lines("dlq", "list")
    assert letter["identity"] == {"_schema": "tenant_1", "id": "3"}
    site.command("dlq", "retry", "--all", expect=None)
    assert site.dead_letters() == 1
    source.run("drop schema tenant_1 cascade")
    assert_indexes(site, BY_EMAIL_QUERY)
    assert not site.dead_letters()

    site.store.run("delete from by_email where id = 1; update by_email set _schema = 'tenant_9' where id = 2")
    site.command("verify", expect=1)
    site.command("verify", "--repair")
    site.command("verify")
    for origin in ("source", "topic")[:1 + bool(site.kafka)]:
        site.command("rebuild", "by_email", "--from", origin)
        assert_indexes(site, BY_EMAIL_QUERY)

    daemon.stop()
    site.command("uninstall")
    assert catalog(source) == {name for name in before if "tenant_1" not in name}


def test_a_shard_may_start_with_no_tenant(direct):
    new, _ = direct.add_source(EVERY_TENANT, "new"), direct.add_source(tenants(1), "old")
    tables = {"tenant_*.users": {"carry": ["plan"]}}
    direct.launch(BY_EMAIL, tables=tables)
    assert direct.json_lines("apply", "--dry-run")[0]["changes"] == []
    new.run(tenant("tenant_first"))
    assert_indexes(direct, BY_EMAIL_QUERY)


def test_a_tenant_may_be_partitioned_moved_or_replaced(direct):
    source = direct.add_source(tenants(1) + """
        create schema tenant_p; create table tenant_p.users (id int primary key, email text) partition by range (id);
        create table tenant_p.low partition of tenant_p.users for values from (0) to (10);
        create table tenant_p.rest partition of tenant_p.users default;
        insert into tenant_p.users select n, 'e' || n from generate_series(1, 20) n""")
    direct.launch(BY_EMAIL)
    for change in ("truncate tenant_p.low", "alter table tenant_p.users detach partition tenant_p.rest",
                   "update tenant_p.rest set email = 'away'; "
                   "alter table tenant_p.users attach partition tenant_p.rest default",
                   "create schema tenant_m; alter table tenant_0.users set schema tenant_m; "
                   "delete from tenant_m.users where id = 1",
                   "alter table tenant_m.users alter email type text using upper(email)",
                   "alter table tenant_m.users rename to old; "
                   "create table tenant_m.users (like tenant_m.old including all)"):
        source.run(change)
        assert_indexes(direct, BY_EMAIL_QUERY)


@pytest.mark.either_capture
def test_tenants_that_are_made_under_writes_lose_none(site):
    source = site.add_source(tenants(1))
    site.launch(BY_EMAIL)
    newest = ["tenant_0"]
    with source.session() as writer, meanwhile(lambda: writer.run(
            f"insert into {newest[0]}.users select max(id) + 1, 'late' from {newest[0]}.users")):
        for number in range(1, 8):
            source.run(tenant(f"tenant_{number}"))
            newest[0] = f"tenant_{number}"
            await_entry(site, "by_email", f"_schema = 'tenant_{number}'")
    assert_indexes(site, BY_EMAIL_QUERY)


@pytest.mark.parametrize("table, complaint",
                         [("tenant_*.nothing", "no schema that matches"), ("tenant%*.users", "no schema")])
def test_a_pattern_that_matches_nothing_is_refused(direct, table, complaint):
    direct.add_source(tenants(1))
    direct.write_file({"by_email": {"table": table, "key": ["email"]}})
    assert complaint in direct.command("apply", expect=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("count", [150, pytest.param(2000, marks=pytest.mark.slow)])
def test_no_transaction_holds_a_lock_for_each_tenant(direct, count):
    source, most = direct.add_source(EVERY_TENANT), [0]
    for number in range(count):
        source.run(tenant(f"tenant_{number}", rows=2))

    def count_locks():
        most[0] = max(most[0], watcher.value("""
            select count(distinct relation) from pg_locks join pg_class c on c.oid = relation
            where relname = 'users' and database = (select oid from pg_database where datname = current_database())
            group by pid union all select 0 order by 1 desc"""))

    with source.session() as watcher:
        with meanwhile(count_locks, pause=0.02):
            daemon = direct.launch(BY_EMAIL)
            direct.command("verify")
        assert not differences(direct, BY_EMAIL_QUERY)
        daemon.stop()
        with meanwhile(count_locks, pause=0.02):
            direct.command("uninstall")
    assert 0 < most[0] <= 64


@pytest.mark.either_capture
def test_excluded_schemas_stay_out_of_a_pattern(direct):
    source = direct.add_source(tenant("acme") + tenant("acme_bak") + tenant('"Template"', columns="id int, email int[]")
                               .partition("insert")[0] + "create table users (id int primary key, email text)")
    index = {"by_email": {"table": "*.users", "key": ["email"]}}

    def excluding(*schemas):
        return {"*.users": {"exclude_schemas": ["Template", *schemas]}}

    def users_of(*schemas):
        return {"by_email": " union all ".join(f"select '{name}' as _schema, id, email from {name}.users"
                                               for name in schemas)}

    direct.launch(index, tables=excluding("PUBLIC", "*_bak"))
    source.run(tenant("globex") + tenant("globex_bak") + "insert into users values (1, 'staff')")
    assert_indexes(direct, users_of("acme", "globex"))
    source.run("alter schema acme rename to old_bak; alter schema acme_bak rename to acme")
    assert_indexes(direct, users_of("acme", "globex"))

    direct.apply(index, tables=excluding("globex", "*_bak"))
    source.run("update globex.users set email = 'unseen'")
    assert_indexes(direct, users_of("acme", "public"))
    assert source.value("select count(*) from pg_trigger where tgrelid = 'globex.users'::regclass") == 0
    assert direct.status()["healthy"]
