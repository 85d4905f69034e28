"""The limits of managed PostgreSQL and Kafka services, each imposed on a local server."""

import base64
import contextlib
import http.server
import json
import threading
import time

import pytest

from support.indexes import assert_indexes, index_field, parked
from support.managed_broker import DESCRIBE_CONFIGS, GROUP, TOPIC, TRANSACTIONAL_ID, ManagedBroker, string
from support.postgres import ADMIN, OWNER, Postgres
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers, noise
from support.waiting import meanwhile

WRITES = "update customers set town = town || '+' where id % 3 = 0; delete from customers where id % 10 = 1"
OUR_SETTINGS = ("max.compaction.lag.ms", "min.compaction.lag.ms", "delete.retention.ms", "max.message.bytes")
# What the manual asks for, less DescribeConfigs.
FEWEST_RIGHTS = {TOPIC: ["create", "describe", "read", "write"], GROUP: ["read", "describe"],
                 TRANSACTIONAL_ID: ["write", "describe"]}
shares_the_broker = pytest.mark.xdist_group("managed broker")


def assert_follows(site):
    for source in site.sources.values():
        source.run(WRITES)
    assert_indexes(site, BY_TOWN_QUERY)


def assert_follows_and_rebuilds(site):
    assert_follows(site)
    site.command("rebuild", "by_town", timeout=120)
    assert_indexes(site, BY_TOWN_QUERY)


def topic_config(site):
    return site.kafka.topic_config(index_field(site, "by_town", "topic"))


def test_functions_that_the_server_refuses(direct):
    refusals = "; ".join(f"revoke execute on function {function} from public" for function in (
        "pg_current_wal_lsn", "pg_walfile_name", "pg_control_system", "pg_control_checkpoint", "pg_terminate_backend",
        "pg_cancel_backend"))
    for database in (direct.add_source(customers()), direct.store):
        database.run(refusals, role=ADMIN)
    direct.launch(BY_TOWN)
    assert_follows_and_rebuilds(direct)
    direct.command("verify", "by_town")
    assert not direct.status()["problems"]


def test_any_topic_setting_can_be_left_to_the_broker(brokered):
    brokered.add_source(customers())
    brokered.launch(BY_TOWN, kafka={"topic_config": dict.fromkeys(OUR_SETTINGS)})
    assert [topic_config(brokered)[name] for name in OUR_SETTINGS] == [str(2 ** 63 - 1), "0", "86400000", "1048588"]
    assert_follows(brokered)


def test_a_cleanup_policy_that_is_left_to_the_broker_must_be_compact(brokered):
    brokered.add_source(customers())
    brokered.write_file(BY_TOWN, kafka={"topic_config": {"cleanup.policy": None}})
    for _ in range(2):
        assert "other than compact" in brokered.command("apply", expect=2).stderr


def test_our_topic_settings_are_within_the_documented_limits(brokered):
    brokered.add_source(customers())
    brokered.apply(BY_TOWN)
    settings = topic_config(brokered)
    assert int(settings["max.message.bytes"]) <= 8388608 and int(settings["delete.retention.ms"]) <= 60566400000


@pytest.fixture(scope="module")
def managed_broker(kafka):
    with contextlib.closing(ManagedBroker()) as broker:
        yield broker


@pytest.fixture
def managed(deploy, managed_broker):
    managed_broker.editor.reset()
    with deploy(managed_broker) as site:
        site.add_source(customers())
        yield site


@shares_the_broker
def test_a_topic_goes_without_those_of_our_settings_that_are_refused(managed):
    managed.kafka.editor.refuse_in_new_topics(*OUR_SETTINGS[:3], "segment.ms")
    section = {"properties": managed.kafka.edited_properties}
    managed.write_file(BY_TOWN, kafka=section | {"topic_config": {"segment.ms": 100000}})
    assert "kafka.topic_config" in managed.command("apply", expect=3).stderr

    assert "refuses delete.retention.ms" in managed.apply(BY_TOWN, kafka=section).stderr
    assert [topic_config(managed)[name] for name in ("cleanup.policy", "max.message.bytes")] == ["compact", "8388608"]
    managed.start()
    assert_follows(managed)


@shares_the_broker
def test_a_broker_that_lacks_describe_configs_and_takes_only_small_records(managed):
    managed.kafka.editor.withhold_describe_configs()
    managed.kafka.editor.refuse_in_new_topics("8388608")
    applied = managed.apply(BY_TOWN, kafka={"properties": managed.kafka.edited_properties})
    assert "does not tell the settings" in applied.stderr
    managed.start()
    managed.sources["main"].run(f"update customers set email = {noise(1500000)} where id = 2;" + WRITES)
    assert_indexes(managed, {"by_town": BY_TOWN_QUERY["by_town"] + " where id <> 2"})
    assert list(parked(managed)) == [("by_town", 2)]


def pause_and_write_together(site):
    """Two sources leave two transaction markers in a row, which is a gap in the offsets."""
    with contextlib.ExitStack() as writers:
        for source in site.sources.values():
            writers.enter_context(meanwhile(lambda source=source: source.run("update customers set email = random()"),
                                            pause=0.2))
        time.sleep(1)
    time.sleep(3.5)
    assert_follows(site)


@pytest.mark.slow
@shares_the_broker
def test_deletes_that_are_kept_for_ever_bring_no_refill(managed):
    managed.kafka.editor.replies[DESCRIBE_CONFIGS] = {string("10"): string("-1")}
    managed.add_source(customers(), "second")
    daemon = managed.launch(BY_TOWN, kafka={"properties": managed.kafka.edited_properties,
                                            "topic_config": {"delete.retention.ms": 10}})
    pause_and_write_together(managed)
    assert daemon.metric("outdex_resyncs_total") == 2


@shares_the_broker
def test_acls_that_refuse_describe_configs_and_all_about_the_cluster(managed):
    managed.kafka.allow(managed.prefix, managed.prefix, FEWEST_RIGHTS)
    managed.add_source(customers(), "second")
    daemon = managed.launch(BY_TOWN, kafka={"properties": managed.kafka.login(managed.prefix)})
    pause_and_write_together(managed)
    assert daemon.metric("outdex_resyncs_total") == 2
    assert_follows_and_rebuilds(managed)
    again = managed.command("apply")
    assert "does not tell the settings" in again.stdout + again.stderr


@shares_the_broker
def test_oauthbearer_tokens_are_renewed(managed):
    managed.kafka.allow(managed.prefix, managed.prefix, FEWEST_RIGHTS)
    managed.launch(BY_TOWN, kafka={"properties": managed.kafka.login(managed.prefix, token_seconds=5)})
    time.sleep(5)
    assert_follows(managed)


class TokenEndpoint(http.server.BaseHTTPRequestHandler):
    """Gives an unsigned token for the user that the path names."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"sub": self.path[1:], "iat": int(time.time()), "exp": int(time.time()) + 3600}
        token = "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "."
                        for part in ({"alg": "none"}, claims))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token}).encode())

    def log_message(self, *_):
        pass


@shares_the_broker
def test_oauthbearer_tokens_from_an_oidc_endpoint(managed, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    managed.kafka.allow(managed.prefix, managed.prefix, FEWEST_RIGHTS)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        properties = {name: value for name, value in managed.kafka.login("").items() if "oauthbearer" not in name} | {
            "sasl.oauthbearer.method": "oidc", "sasl.oauthbearer.client.id": "outdex",
            "sasl.oauthbearer.client.secret": "secret",
            "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{endpoint.server_port}/{managed.prefix}"}
        try:
            managed.write_file(BY_TOWN, kafka={"properties": properties})
            outcome = managed.command("apply", expect=None)
            if "not supported in this build" in outcome.stderr:
                pytest.skip("this librdkafka was built without OIDC")
            assert outcome.returncode == 0, outcome.stderr
            managed.start()
            assert_follows(managed)
        finally:
            endpoint.shutdown()


def test_the_remedies_for_the_wal_can_be_followed_on_rds(direct):
    with contextlib.closing(Postgres(wal_level="replica", max_slot_wal_keep_size=-1)) as server:
        server.admin(f"create role rds_replication; alter role {OWNER} noreplication")
        direct.capture = "wal"
        direct.add_source(customers(), server=server)
        direct.write_file(BY_TOWN)
        said = direct.command("apply", expect=2).stderr
        assert "rds.logical_replication" in said and f"GRANT rds_replication TO {OWNER}" in said
        assert "ALTER SYSTEM" not in said and "ALTER ROLE" not in said
        server.admin(f"grant rds_replication to {OWNER}")
        assert "REPLICATION" not in direct.command("apply", expect=2).stderr
