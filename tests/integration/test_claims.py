"""`unique: true` and outdex.claim(): among writers that claim, at most one row holds a key, and keys become free."""

import concurrent.futures
import contextlib

import psycopg2
import pytest

from support.backups import back_up, restore
from support.claims import (UNIQUE_EMAIL, UNIQUE_EMAIL_QUERY, USERS, begin_sign_up, claim, home_of, is_free, sign_up,
                            unique_email)
from support.collations import has_icu
from support.databases import new_role
from support.indexes import assert_indexes
from support.postgres import ADMIN, Postgres
from support.shop import noise
from support.waiting import meanwhile, until


def two_shards(site):
    return site.add_source(USERS + "insert into users (email) values ('taken')", "eu"), site.add_source(USERS, "us")


def unready(cause):
    return pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match="is not ready: .*" + cause)


@pytest.mark.quick
@pytest.mark.sanitize
@pytest.mark.either_capture
def test_one_writer_wins_each_key_and_keys_become_free(site):
    eu, us = two_shards(site)
    site.add_store("a"), site.add_store("b")
    site.launch(unique_email(hash_partitions=2, stores=["a", "b"]))
    assert not sign_up(site, us, "taken")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for email in map(str, range(15)):
            assert sum(pool.map(lambda source: sign_up(site, source, email), (eu, us, eu, us))) == 1
    assert_indexes(site, UNIQUE_EMAIL_QUERY)
    assert not any(sign_up(site, us, str(number)) for number in range(15))

    with eu.session() as slow:
        assert begin_sign_up(site, slow, "slow")
        site.wait()
        assert not sign_up(site, us, "slow")
    eu.run("update users set email = 'changed' where email = 'taken'")
    until(lambda: sign_up(site, us, "slow"))
    for source in (eu, us):
        source.run("delete from users where email = '7'")
    site.wait()
    assert sign_up(site, us, "taken") and sign_up(site, eu, "7")
    until(lambda: not any(store.value("select count(*) from outdex.claims") for store in site.stores.values()))


def test_claims_outlast_a_killed_daemon_a_rebuild_and_redefinitions(site):
    eu, us = two_shards(site)
    site.launch(UNIQUE_EMAIL).kill()
    assert sign_up(site, eu, "meanwhile")

    def assert_held():
        assert not any(sign_up(site, us, email) for email in ("taken", "meanwhile", "open"))

    with eu.session() as slow:
        assert begin_sign_up(site, slow, "open")
        assert_held()
        site.start()
        with meanwhile(assert_held):
            site.command("rebuild", "by_email")
            site.wait()
            site.apply(unique_email(compute={"size": "length(email)"}, include=["size"], hash_partitions=2))
            site.wait()
            site.store.run("alter table by_email enable row level security")  # The next swap then copies the rows.
            site.command("rebuild", "by_email")
            site.wait()
        assert sign_up(site, us, "other")

        site.store.run("drop table by_email")
        until(lambda: site.store.value("select to_regclass('by_email') is not null"))
        site.wait()
        assert_held()
        slow.run("commit")
    assert_indexes(site, UNIQUE_EMAIL_QUERY)


def test_a_new_key_waits_for_the_claims_of_the_old_key(direct):
    eu, us = two_shards(direct)
    direct.launch(UNIQUE_EMAIL)
    with eu.session() as slow:
        assert begin_sign_up(direct, slow, "Ann")
        direct.apply(unique_email(compute={"login": "lower(email)"}, key=["login"]))
        direct.wait()
        with unready(f"transaction {slow.value('select pg_current_xact_id()::xid')} of source \"eu\""):
            sign_up(direct, us, "ann")
        slow.run("commit")
    direct.wait()
    assert not sign_up(direct, us, "ann") and sign_up(direct, us, "bob")


@pytest.mark.slow_with_kafka
def test_a_key_is_never_granted_by_two_stores(site):
    eu, us = two_shards(site)
    old = site.add_store("old")
    daemon = site.launch(UNIQUE_EMAIL)
    new = site.add_store("new")
    moving = next(email for email in map(str, range(99)) if old.value(
        "select outdex.store_of('{\"stores\": [\"old\", \"new\"]}', %s)", email) == "new")
    daemon.stop()
    with eu.session() as slow:
        assert begin_sign_up(site, slow, moving)
        site.apply(unique_email(stores=["old", "new"]))
        with unready('moving to store "new"'):
            sign_up(site, us, moving, store=old)
        site.start()
        site.wait()
        with pytest.raises(psycopg2.Error, match='store "new" owns this key'):
            sign_up(site, us, moving, store=old)
        with unready("has yet to catch up"):
            sign_up(site, us, moving, store=new)
        slow.run("commit")
    site.wait()
    assert home_of(site, moving) is new and not sign_up(site, us, moving)

    with eu.session() as slow:
        eu.run("delete from users")
        site.wait()
        assert begin_sign_up(site, slow, moving)
        site.apply(unique_email(stores=["old"]), "--prune")
        site.wait()
        with unready("has yet to catch up"):
            sign_up(site, us, moving, store=old)
    until(lambda: not old.value("select count(*) from outdex.claims"))
    assert sign_up(site, us, moving)


def test_a_new_shard_is_loaded_before_a_key_is_granted(direct):
    eu = direct.add_source(USERS, "eu")
    direct.launch(UNIQUE_EMAIL).stop()
    direct.add_source(USERS + "insert into users (email) values ('taken')", "us")
    direct.apply(UNIQUE_EMAIL)
    with unready('source "us"'):
        sign_up(direct, eu, "taken")
    direct.start()
    direct.wait()
    assert not sign_up(direct, eu, "taken") and sign_up(direct, eu, "free")


def test_a_key_stays_held_while_its_row_changes_identity(brokered):
    eu, us = two_shards(brokered)
    brokered.launch(UNIQUE_EMAIL, kafka={"partitions": 4}, workers=2)
    with eu.session() as mover, meanwhile(lambda: mover.run("update users set id = id + 1"), pause=0.02):
        with us.session() as session, brokered.store.session() as store:
            token = session.value("begin; select outdex.token()")
            assert not any(claim(store, "by_email", token, "taken") for _ in range(1500))


@pytest.mark.slow_with_kafka
def test_a_parked_row_holds_its_key(site):
    source = site.add_source(USERS + """
        insert into users (email, age) values ('from the start', 0), ('parked later', 1), ('unreadable later', 1)""")
    site.launch(unique_email(compute={"share": "100 / age"}, include=["share"], key=["login"]),
                tables={"users": {"derive": {"login": "substr(email, 1, 9000 + 5000 * age)"}}})
    long_key = source.value("select " + noise(6400))
    assert sign_up(site, source, long_key)
    source.run("update users set age = 0 where email = 'parked later'")
    source.run("update users set age = -2 where email = 'unreadable later'")
    site.wait()
    assert site.dead_letters() == 4
    held = (long_key, "from the start", "parked later", "unreadable later")

    def assert_held():
        until(lambda: not site.store.value("select count(*) from outdex.claims"))
        assert not any(is_free(site, "by_email", key) for key in held)

    source.run("update users set age = -3 where email = 'unreadable later'")
    site.command("rebuild", "by_email")
    site.wait()
    site.command("dlq", "discard", "--all")
    assert_held()
    assert sign_up(site, source, "free")
    source.run("update users set age = 1 where email = 'parked later'")
    source.run("delete from users where email <> 'parked later'")
    site.wait()
    assert [key for key in held if not is_free(site, "by_email", key)] == ["parked later"]
    until(lambda: not site.store.value("select count(*) from outdex.parked_keys"))


@pytest.mark.either_capture
def test_tenants_share_one_set_of_keys(direct):
    source = direct.add_source("".join(f"create schema {name}; set search_path = {name}; {USERS}" for name in "ab"))
    direct.launch(unique_email(table="*.users"))
    assert sign_up(direct, source, "ann", table="a.users")
    assert not sign_up(direct, source, "ann", table="b.users")
    direct.wait()
    assert not sign_up(direct, source, "ann", table="b.users")
    source.run("drop schema a cascade")
    direct.wait()
    assert sign_up(direct, source, "ann", table="b.users")


@pytest.mark.parametrize("new_timeline", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_token_that_the_source_has_lost_frees_its_key(direct, new_timeline):
    with contextlib.closing(Postgres()) as server:
        source = direct.add_source(USERS, server=server)
        daemon = direct.launch(UNIQUE_EMAIL)
        back_up(server)
        daemon.stop()
        source.run("do $$ begin for n in 1..20000 loop perform pg_current_xact_id(); commit; end loop; end $$")
        assert sign_up(direct, source, "lost")
        restore(server, new_timeline)
        assert sign_up(direct, source, "kept")
        direct.start()
        until(lambda: sign_up(direct, source, "lost"))
        assert not sign_up(direct, source, "kept")
        direct.daemons[-1].stop()


KEYS = {  # For each type, a value, another spelling of it, and a value that differs.
    "bigint": ("1", " 01", "4294967296"),  # The first and the last have the same hash.
    "numeric": ("1.0", "1.00", "-1"),
    "numeric(4,1)": ("2.5", "2.46", "2.44"),
    "varchar(3)": ("abc", "abc", "abcd"),
    "char(4)": ("ab", "ab  ", "abc"),
    "citext": ("Ann", "aNN", "Anne"),
    "text collate caseless": ("Bob", "bOB", "Bobby"),
    "timestamptz": ("2030-01-01 12:00Z", "2030-01-01 21:00", "2030-01-01 12:00"),
    "uuid": ("0" * 31 + "a", "{" + "0" * 31 + "A}", "0" * 32),
    "boolean": ("t", "yes", "f"),
    "money": ("1", "$1.00", "2"),
    "jsonb": ('{"a": 1, "b": 2}', '{"b":2.0,"a":1}', "{}"),
    "int[]": ("{1,2}", "{ 1, 2 }", "{2,1}"),
}


def test_keys_compare_as_their_types_and_collations_do(direct):
    recipe = ("(provider = icu, locale = 'und-u-ks-level2', deterministic = false)" if has_icu(direct.postgres)
              else 'from "C"')
    types = [name for name in KEYS if has_icu(direct.postgres) or "caseless" not in name]
    prelude = f"create extension citext; create collation caseless {recipe};"
    source = direct.add_source(prelude + "create table t (id serial primary key, %s)"
                               % ", ".join(f"c{n} {name}" for n, name in enumerate(types)))
    direct.store.run(prelude)
    direct.launch({f"ix{n}": {"table": "t", "key": [f"c{n}"], "unique": True} for n in range(len(types))})
    with source.session() as winner, source.session() as loser, direct.store.session() as store:
        store.run("set timezone = 'Asia/Tokyo'; set datestyle = 'German'")
        won, lost = (session.value("begin; select outdex.token()") for session in (winner, loser))
        for n, name in enumerate(types):
            value, same, other = KEYS[name]
            calls = ((won, value), (won, same), (lost, same), (lost, other))
            assert [claim(store, f"ix{n}", *call) for call in calls] == [True, True, False, True], name
        winner.run(f"insert into t values (default{', %s' * len(types)}); commit", *(KEYS[name][0] for name in types))
        direct.wait()
        assert [name for n, name in enumerate(types) if claim(store, f"ix{n}", lost, KEYS[name][1])] == []

    source.run(f"insert into t values (default{', %s' * len(types)})",
               *(KEYS[name][name != "timestamptz"] for name in types))
    direct.wait()
    assert len(direct.json_lines("duplicates", expect=1)) == 2 * len(types)

    direct.add_store("second").run(prelude)
    direct.write_file({"ix": {"table": "t", "key": [f"c{types.index('citext')}"], "unique": True,
                              "stores": ["main", "second"]}})
    assert "cannot have several stores" in direct.command("apply", expect=2).stderr


class TestOneInstallation:
    """The tests share an installation, and leave no claim behind that another would meet."""

    pytestmark = pytest.mark.xdist_group("claims")

    @pytest.fixture(scope="class")
    def shared(self, deploy):
        with deploy() as site:
            site.add_source(USERS + "insert into users (email, age) values ('Ann', 30), ('Kid', 5), (null, 30)")
            site.store.run("alter default privileges grant execute on functions to " + new_role(site.postgres))
            site.launch({"plain": {"table": "users", "key": ["email"]},
                         "pair": {"table": "users", "compute": {"login": "lower(email)"}, "key": ["login", "age desc"],
                                  "where": "age >= 18", "unique": True}})
            yield site

    @pytest.fixture
    def token(self, shared):
        with shared.sources["main"].session() as session:
            yield session.value("begin; select outdex.token()")

    def test_computed_partial_and_null_keys(self, shared):
        assert not is_free(shared, "pair", "ann", "30")
        assert is_free(shared, "PAIR", "ann", "31") and is_free(shared, "pair", "kid", "5")
        assert is_free(shared, "pair", None, "30") and is_free(shared, "pair", None, "30")

    def test_one_transaction_cannot_take_a_key_for_two_rows(self, shared):
        with shared.sources["main"].session() as session:
            first, second = session.value("begin; select outdex.token()"), session.value("select outdex.token()")
            assert [claim(shared.store, "pair", token, "twice", "1") for token in (first, second, first)] == [
                True, False, True]

    def test_one_statement_claims_many_keys(self, shared, token):
        assert shared.store.value("select bool_and(outdex.claim('pair', %s, 'many', n::text)) "
                                  "from generate_series(1, 20000) n", token)
        assert not is_free(shared, "pair", "many", "19999")

    @pytest.mark.parametrize("call, cause", [
        ("'nothing', %(token)s, 'a'", 'no index "nothing"'),
        ("null, %(token)s, 'a'", "no index"),
        ("'plain', %(token)s, 'a'", "is not unique"),
        ("'pair', 'junk', 'a', '1'", "malformed token"),
        ("'pair', null, 'a', '1'", "malformed token"),
        ("'pair', 'main::1', 'a', '1'", "read-only transaction"),
        ("'pair', 'other:1:1', 'a', '1'", 'not fed by source "other"'),
        ("'pair', %(token)s, 'a'", "wrong number of key values"),
        ("'pair', %(token)s, 'a', '1', null", "wrong number of key values"),
        ("'pair', %(token)s, variadic null::text[]", "wrong number of key values"),
        ("'pair', %(token)s, variadic '{{a,1}}'::text[]", "wrong number of key values"),
        ("'pair', %(token)s, 'a', 'one'", "invalid input syntax for type integer"),
        ("'pair', %(token)s, null, 'one'", "invalid input syntax for type integer")])
    def test_a_bad_call_names_its_cause(self, shared, token, call, cause):
        with pytest.raises(psycopg2.Error, match=cause):
            shared.store.run(f"select outdex.claim({call % {'token': repr(token)}})")

    def test_an_old_snapshot_is_refused(self, shared, token):
        with pytest.raises(psycopg2.Error, match="READ COMMITTED"):
            shared.store.run("begin isolation level repeatable read; select outdex.claim('pair', %s, 'a', '1')", token)

    def test_a_claim_commits_synchronously(self, shared, token):
        with shared.store.session() as store:
            store.run("set synchronous_commit = off; begin")
            assert claim(store, "pair", token, "durable", "1")
            assert store.value("show synchronous_commit") == "on"

    def test_one_grant_lets_a_role_claim_and_survives_an_upgrade(self, shared, token):
        role = new_role(shared.postgres)
        assert shared.store.value("select proacl::text from pg_proc where proname = 'claim'") == "{owner=X/owner}"
        shared.store.run(f"grant execute on function outdex.claim to {role}")
        shared.store.run("update outdex.installation set routines = 'older'", role=ADMIN)
        shared.command("apply")
        with shared.store.session(role) as application:
            assert claim(application, "pair", token, "granted", "1")
            for table in ("pair", "outdex.claims"):
                with pytest.raises(psycopg2.errors.InsufficientPrivilege):
                    application.run("table " + table)


def test_an_index_that_is_loading_grants_nothing(direct):
    source = direct.add_source(USERS)
    direct.apply(UNIQUE_EMAIL)
    with unready("still being built"):
        sign_up(direct, source, "ann")
