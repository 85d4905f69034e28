"""Indexes exported to Azurite, and read back with Microsoft's client."""

import contextlib
import datetime
import itertools
import math
import uuid

import pytest

from support.azurite import Azurite, microsoft
from support.certificates import make_certificate
from support.deployment import BINARY
from support.exports import BY_TOWN, Export
from support.indexes import assert_indexes
from support.observed import CUSTOMERS, problems
from support.releases import released_binary
from support.table_proxy import TableProxy
from support.waiting import meanwhile, until

pytestmark = pytest.mark.xdist_group("exports")

QUERY = {"ix": "select town, age, email, id from customers"}


@pytest.fixture(scope="module")
def azurite():
    with contextlib.closing(Azurite()) as server:
        yield server


@pytest.fixture
def export(azurite):
    with contextlib.closing(TableProxy(azurite.port)) as proxy:
        yield Export(azurite, proxy)


@pytest.mark.sanitize
@pytest.mark.quick
def test_each_entry_has_one_entity_through_all_changes(site, export):
    eu, us = site.add_source(CUSTOMERS, "eu"), site.add_source(CUSTOMERS, "us")
    site.add_store("north")
    site.add_store("south")
    index = BY_TOWN | {"stores": ["north"]}
    site.launch({"ix": index})
    built = site.store.value("select id from outdex.builds")
    export.write_file(site, index)
    site.command("apply")  # The running daemon takes it up.
    export.assert_exact(site)
    assert site.store.value("select id from outdex.builds") == built

    eu.run("update customers set town = 'York', email = 'x' where id < 30; delete from customers where id > 90")
    us.run("truncate customers; insert into customers values (1, null), (2, '')")
    export.assert_exact(site)
    before = len(export.writes())
    site.command("rebuild", "ix", "--from", "source")
    export.assert_exact(site)
    assert len(export.writes()) == before

    for change in [{"key": ["email", "age desc"], "include": ["town"]}, {"stores": ["north", "south"]},
                   {"stores": ["south"]}]:
        index |= change
        export.write_file(site, index)
        with meanwhile(lambda: eu.run("update customers set age = age + 1 where id < 4"), pause=0.1):
            site.command("apply", "--prune")
            site.wait()
        export.assert_exact(site)
    assert_indexes(site, QUERY)
    assert site.status()["indexes"]["ix"]["export"]["state"] == "ready"

    site.apply({"ix": index}, "--prune", exports=export.section)
    assert not export.azurite.entities(export.name)
    assert site.stores["south"].value("select count(*) from outdex.entities") == 0


def test_batches_keep_within_the_limits_and_reuse_connections(direct, export):
    direct.add_source(CUSTOMERS + """update customers set town = 'wide', email = repeat('é', 30000) where id <= 40;
                                     insert into customers select g, 'many' from generate_series(101, 350) g""")
    export.launch(direct)
    assert not export.differences(direct)
    batches = [request.body for request in export.writes() if request.path.endswith("$batch")]
    assert max(batch.count(b"\r\nPUT ") for batch in batches) == 100
    assert 1 << 20 < max(map(len, batches)) < 4 << 20
    assert len({request.client_port for request in export.writes()}) < len(export.writes()) / 3


@pytest.mark.sanitize
def test_values_get_the_nearest_type_that_loses_nothing(direct, export):
    direct.add_source(r"""
        create table t (id int primary key, small int2, big int8, exact numeric, ratio float8, flag bool, guid uuid,
                        moment timestamptz, day date, bytes bytea, tags text[], "größe" text);
        insert into t values (1, -3, 9007199254740993, 1.10, 2, true, '00000000-0000-4000-8000-00000000000a',
                              '2024-02-29 12:00:00.25+02', '2024-02-29', '\x00ff', '{a,"b c"}', E'"\\\n😀');
        insert into t (id, ratio, moment) values (2, 'NaN', 'infinity'), (3, '-Infinity', '1500-01-01'),
                                                 (4, 0.1, '2000-01-01 00:00:10')""")
    export.launch(direct, {"table": "t", "key": ["id"], "include": "all"})
    first, second, third, _ = export.azurite.entities(export.name)

    assert first.pop("_index").startswith("ix@") and first == {
        "PartitionKey": "1", "RowKey": "8000000000000001!main!", "_source": "main", "id": 1, "small": -3,
        "big": (9007199254740993, microsoft().EdmType.INT64), "exact": "1.10", "ratio": 2.0, "flag": True,
        "guid": uuid.UUID("00000000-0000-4000-8000-00000000000a"), "day": "2024-02-29", "bytes": b"\0\xff",
        "moment": datetime.datetime(2024, 2, 29, 10, 0, 0, 250000, datetime.timezone.utc), "tags": '{a,"b c"}',
        "größe": '"\\\n😀'}
    assert math.isnan(second["ratio"]) and second["moment"] == "infinity" and "small" not in second
    assert third["ratio"] == -math.inf and third["moment"] == "1500-01-01 00:00:00+00"
    assert "exact, over 4 entities" in direct.command("verify").stdout


@pytest.mark.sanitize
def test_an_entry_that_does_not_fit_is_one_dead_letter(direct, export):
    source = direct.add_source(CUSTOMERS + "update customers set town = 'York'")
    export.launch(direct)
    export.proxy.choose = lambda request: "refuse" if b"unwelcome" in request.body else "forward"
    source.run("""update customers set age = 0, town = case id when 3 then repeat('/', 200) else town end,
                  email = case when id < 3 then repeat('x', 32770 - id) when id = 4 then 'unwelcome' end""")
    export.assert_exact(direct, "id not in (1, 3, 4)")
    export.proxy.recover()
    assert "1 applied, 2 still parked" in direct.command("dlq", "retry", "--all", expect=1).stdout
    assert_indexes(direct, QUERY)
    letters = {letter["identity"]["id"]: letter for letter in direct.json_lines("dlq", "list")}
    assert "email" in letters["1"]["error"] and "PartitionKey" in letters["3"]["error"] and len(letters) == 2
    assert "export cannot hold" in problems(direct)["dead_letters"]["message"]
    assert "Shorten" in direct.command("dlq", "show", letters["1"]["id"]).stdout
    assert direct.json_lines("verify", expect=1)[0]["export"]["dead_letters"] == 2

    direct.command("dlq", "discard", letters["3"]["id"])
    assert direct.dead_letters() == 1
    source.run("update customers set email = null, town = 'Bergen' where id in (1, 3)")
    export.assert_exact(direct)
    assert direct.dead_letters() == 0


def spoil(export):
    gone, changed, copied, *_ = export.azurite.entities(export.name)
    export.table.delete_entity(gone)
    export.table.upsert_entity(changed | {"age": -1})
    export.table.create_entity(copied | {"RowKey": "it's a stray"})


def test_verify_finds_drift_across_empty_pages_and_repairs_it(direct, export):
    source = direct.add_source(CUSTOMERS + "insert into customers select g, 'York' from generate_series(101, 1100) g")
    export.launch(direct)
    spoil(export)
    fates = itertools.cycle(["empty_page", "empty_page", "forward"])
    export.proxy.choose = lambda request: next(fates) if "Next" in request.path else "forward"

    with meanwhile(lambda: source.run("update customers set age = coalesce(age, 0) + 1 where id > 1095"), pause=0.1):
        found = direct.json_lines("verify", expect=1)[0]["export"]
    assert (found["missing"], found["different"], found["extra"], len(found["samples"])) == (1, 1, 1, 3)
    assert direct.json_lines("verify", "--repair")[0]["export"]["repaired"] == 3
    assert not export.differences(direct)


def test_the_audit_mends_drift_and_a_deleted_table_is_made_again(direct, export):
    source = direct.add_source(CUSTOMERS + "delete from customers where id > 20")
    daemon = export.launch(direct, audit="2s")
    spoil(export)
    until(lambda: daemon.metric("outdex_audit_drift_total", index="ix") == 3 and not export.differences(direct))

    export.table.delete_table()
    source.run("update customers set age = 0 where id = 1")
    export.assert_exact(direct)


@pytest.mark.sanitize
def test_an_outage_is_named_takes_bounded_space_and_parks_nothing(direct, export):
    source = direct.add_source(CUSTOMERS)
    daemon = export.launch(direct)
    export.proxy.choose = lambda request: "throttle"
    for number in range(8):
        source.run(f"update customers set town = 'stop {number}'")
        token = source.value("select outdex.token()")
        assert direct.store.value("select outdex.wait('ix', %s, '60 s')", token)

    problem = until(lambda: problems(direct).get("export"))
    assert "behind in export cloud" in problem["message"] and "ServerBusy" in problem["message"]
    assert "timed out waiting for the export" in direct.command("wait", "--timeout", "2s", expect=1).stderr
    until(lambda: daemon.metric("outdex_export_pending", index="ix", export="cloud") == 200)
    assert direct.store.value("select count(*) from outdex.entities") == 200
    assert daemon.metric("outdex_export_lag_seconds") > 0

    fates = itertools.cycle(["lose_reply", "fail"] + ["forward"] * 60)
    export.proxy.choose = lambda request: next(fates)
    export.assert_exact(direct)
    assert direct.dead_letters() == 0
    until(lambda: not problems(direct))


@pytest.mark.slow_variants
@pytest.mark.parametrize("fate", ["kill", "freeze", "time_out"])
def test_a_late_write_does_not_stand(direct, export, fate):
    source = direct.add_source(CUSTOMERS + "delete from customers where id > 2")
    first = export.launch(direct)
    delay = "time_out" if fate == "time_out" else "hold"
    export.proxy.choose = lambda request: "forward" if request.method == "GET" else delay
    source.run("update customers set age = 1000")
    until(lambda: export.proxy.held >= 2)
    if fate != "time_out":
        getattr(first, fate)()
        direct.start()
    export.proxy.choose = lambda request: "forward"
    source.run("update customers set age = 2000 where id = 1; delete from customers where id = 2")
    until(lambda: [entity["age"] for entity in export.azurite.entities(export.name)] == [2000])

    export.proxy.recover()
    if fate == "freeze":
        first.thaw()
    until(lambda: not export.differences(direct))


def test_a_table_with_anothers_entities_is_refused(direct, export):
    direct.add_source(CUSTOMERS)
    export.table.create_table()
    export.table.create_entity({"PartitionKey": "theirs", "RowKey": "1"})
    export.write_file(direct)
    assert "did not write" in direct.command("apply", expect=2).stderr

    export.proxy.choose = lambda request: "throttle"
    assert "will wait" in direct.command("apply").stderr
    export.proxy.recover()
    direct.start()
    assert "did not write" in until(lambda: problems(direct).get("export"))["message"]
    assert not export.writes()
    export.table.delete_entity("theirs", "1")
    export.assert_exact(direct)


@pytest.mark.slow
def test_another_installation_leaves_the_export_alone(direct, deploy, postgres, export):
    direct.add_source(CUSTOMERS)
    assert export.launch(direct).stop() == 0
    with deploy() as staging:
        staging.sources["main"] = postgres.new_database(f"template {direct.sources['main'].name}")
        staging.add_store(options=f"template {direct.store.name}")
        staging.sources["main"].run("update customers set email = 'scrubbed'")
        export.write_file(staging)
        staging.command("apply")
        staging.start()
        assert "is a copy" in until(lambda: problems(staging).get("export"))["message"]
        assert not export.differences(direct)
        staging.store.run("select outdex.claim_export('ix')")
        export.assert_exact(staging)

    with deploy() as stranger:
        stranger.add_source(CUSTOMERS)
        export.write_file(stranger)
        assert "did not write" in stranger.command("apply", expect=2).stderr


def test_identities_of_an_extensions_type_and_a_key_that_is_redefined_to_fit(direct, export):
    source = direct.add_source("create extension ltree; create table t (path ltree primary key, n int, doc jsonb);"
                               "insert into t values ('a.b', 1, '{}'), ('a.c', 2, '[]')")
    direct.store.run("create extension ltree")
    direct.launch({"ix": {"table": "t", "key": ["n", "doc"]}})
    export.write_file(direct, {"table": "t", "compute": {"form": "doc::text"}, "key": ["n", "form"]})
    direct.command("apply")
    export.assert_exact(direct)
    source.run("update t set n = 3, path = 'b' where n = 1")
    export.assert_exact(direct)


def test_secrets_and_certificates(direct, export, tmp_path, monkeypatch):
    direct.add_source(CUSTOMERS + "delete from customers where id > 5")
    signature = export.azurite.signature()
    wrong_key, certificate = "d3Jvbmcga2V5IG9mIG91cnM=", make_certificate(tmp_path, "proxy")
    shown = []
    with contextlib.closing(TableProxy(export.azurite.port, certificate)) as proxy:
        for cause, secret in {"certificate": f"SharedAccessSignature={signature}",
                              "403": f"AccountKey={wrong_key}"}.items():
            export.section = export.azurite.section(proxy.port, secret, "https")
            export.write_file(direct)
            shown.append(direct.command("apply").stderr)
            daemon = direct.start()
            until(lambda: cause in problems(direct).get("export", {}).get("message", ""))
            shown += [direct.command("status", expect=1).stdout, daemon.get("/status.json")[1], daemon.log]
            if cause == "certificate":
                assert not proxy.requests and daemon.stop() == 0
                monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))

        export.section = export.azurite.section(proxy.port, f"SharedAccessSignature=?{signature}\n", "https")
        export.write_file(direct)  # The daemon reads the new secret by itself.
        export.assert_exact(direct)
    assert not any(secret in text for text in shown for secret in (wrong_key, signature.rpartition("sig=")[2][:20]))


def test_what_cannot_fit_is_refused_all_at_once(direct, export):
    columns = ", ".join(f"c{number} int" for number in range(250))
    direct.add_source(f"""create table t (id int primary key, "two words" text, "RowKey" text, doc jsonb, tags text[],
                                          {columns})""")
    export.name = "films-by-actor"
    export.write_file(direct, {"table": "t", "compute": {"tag": "unnest(tags)"}, "key": ["id", "doc"],
                               "include": "all"})
    refusal = direct.command("apply", expect=2).stderr
    for words in ("no table named", "two words", "reserved", "has type jsonb", "share one entity", "room for 250"):
        assert words in refusal


@pytest.mark.parametrize("section, words", [
    ({"cloud": {"azure_tables": "AccountName=a;AccountKey=s3cr3t*"}}, "not base64"),
    ({"cloud": {"azure_tables": "AccountKey=s3cr3t00"}}, "needs an AccountName"),
    ({"cloud": {"azure_tables": "TableEndpoint=http://127.0.0.1:1/?sig=s3cr3t"}}, "plain http or https URL"),
    ({"cloud": "AccountName=a;AccountKey=s3cr3t00"}, "a map of settings"),
    ({"clod": {"azure_tables": "AccountName=a;AccountKey=s3cr3t00"}}, "clod")])
def test_a_wrong_address_is_refused_and_not_shown(direct, export, section, words):
    direct.add_source(CUSTOMERS)
    export.section = section
    export.write_file(direct)
    refusal = direct.command("apply", expect=2).stderr
    assert words in refusal and "s3cr3t" not in refusal


def test_cosmos_db_gets_other_names_for_reserved_columns_and_shorter_row_keys(direct, export):
    export.proxy.choose = lambda request: "as_cosmos"
    source = direct.add_source("""
        create table customers (id int primary key, id_ int, "TTL" bigint, town text, name text);
        insert into customers select n, -n, n * 2, 'town', 'name' from generate_series(1, 3) n;
        insert into customers values (4, 0, 0, 'town', repeat('x', 300))""")
    export.launch(direct, {"table": "customers", "key": ["town", "name"], "include": ["id_", "TTL"]})

    def exported():
        return [(entity["id_"], entity["id__"], entity["TTL_"].value)
                for entity in export.azurite.entities(export.name)]

    assert exported() == [(1, -1, 2), (2, -2, 4), (3, -3, 6)]
    letter, = direct.json_lines("dlq", "list")
    assert "255 characters, which is Cosmos DB's limit" in letter["error"]

    export.table.delete_table()
    source.run("delete from customers where id > 2; update customers set id_ = 0 where id = 1")
    direct.wait()
    assert exported() == [(1, 0, 2), (2, -2, 4)]
    direct.command("verify")


@pytest.mark.sanitize
def test_keys_in_any_script_may_be_as_long_as_the_service_allows(direct, export):
    source = direct.add_source("create table customers (id int primary key, town text, name text)")
    letters = "".join(chr(0x4e00 + number * 37) for number in range(512))
    rows = [(letters, "а"), ("Москва", "я" * 400), ("Москва", "Юлия Ивановна"), ("Москва", "Zoë"), ("Москва", None),
            ("Москва", "Юлия 😀"), (letters + "一", "too long"), (letters, letters[:480])]
    for number, (town, name) in enumerate(rows):
        source.run("insert into customers values (%s, %s, %s)", number, town, name)
    export.launch(direct, {"table": "customers", "key": ["town", "name desc"]})
    export.assert_exact(direct, "id < 6")
    assert sorted(letter["identity"]["id"] for letter in direct.json_lines("dlq", "list")) == ["6", "7"]
    found = export.table.query_entities("PartitionKey eq 'Москва'")
    assert [entity["id"] for entity in found] == [4, 1, 5, 2, 3]
    source.run("delete from customers where id in (0, 1, 7)")
    export.assert_exact(direct, "id < 6")


def test_the_last_releases_entities_get_the_shorter_keys(direct, export):
    direct.binary = released_binary("schema-3")
    source = direct.add_source(CUSTOMERS)
    source.run("update customers set town = case id when 1 then 'Москва' when 2 then 'Köln' else repeat('東', 99) end "
               "where id <= 3")
    export.launch(direct).stop()

    def partitions():
        return {entity["id"]: entity["PartitionKey"] for entity in export.azurite.entities(export.name)
                if entity["id"] <= 3}

    assert partitions() == {1: "~D0~9C~D0~BE~D1~81~D0~BA~D0~B2~D0~B0", 2: "K~C3~B6ln"}
    direct.binary = BINARY
    export.launch(direct)
    export.assert_exact(direct)
    assert partitions() == {1: "Москва", 2: "K~C3~B6ln", 3: "東" * 99} and direct.dead_letters() == 0


def test_an_exported_index_may_list_its_stores_in_another_order(direct, export):
    direct.add_source(CUSTOMERS)
    direct.add_store("a")
    direct.add_store("b")
    export.launch(direct, BY_TOWN | {"stores": ["b", "a"]})
    export.assert_exact(direct)
    direct.command("verify")
    direct.command("dlq", "retry", "--all")
