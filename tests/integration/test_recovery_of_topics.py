"""A topic that has lost records, or a broker that is away. These share one broker of their own."""

import contextlib
import json
import time

import pytest
from confluent_kafka import admin

from support.indexes import assert_indexes, index_field
from support.kafka import Broker
from support.messages import published_rows, read_topic
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until

pytestmark = pytest.mark.xdist_group("harmed broker")

WRITES = "update customers set town = 'moved' where id <= 20; delete from customers where id between 21 and 40"
EAGER_COMPACTION = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0, "min.compaction.lag.ms": 0,
                    "delete.retention.ms": 3000}


@pytest.fixture(scope="module")
def broker(kafka):
    """Like a stock broker, it creates any topic that a client asks about, with no compaction."""
    with contextlib.closing(Broker("log.retention.check.interval.ms=200", "log.initial.task.delay.ms=200",
                                   "auto.create.topics.enable=true", "num.partitions=2")) as own:
        yield own


@pytest.fixture
def site(deploy, broker):
    with deploy(broker) as deployment:
        deployment.add_source(customers())
        yield deployment


def launch_halves(site, **kafka):
    site.apply(BY_TOWN, kafka={"partitions": 2, **kafka})
    relay, worker = site.start("--only", "relay"), site.start("--only", "worker")
    site.wait()
    return relay, worker


def publish(site, statements):
    source = site.sources["main"]
    source.run(statements)
    until(lambda: not source.value("select count(*) from outdex.outbox where hook <> 0"))


def delete_topic(site):
    topic = index_field(site, "by_town", "topic")
    site.kafka.delete_topics([topic])
    return topic


def assert_exact_and_replayable(site):
    assert_indexes(site, BY_TOWN_QUERY)
    site.command("rebuild", "by_town", "--from", "topic", timeout=120)
    assert_indexes(site, BY_TOWN_QUERY)


def test_a_topic_deleted_under_running_daemons(site):
    launch_halves(site)
    topic = delete_topic(site)
    site.sources["main"].run(WRITES)
    assert_exact_and_replayable(site)
    assert site.kafka.topic_config(topic)["cleanup.policy"] == "compact"


@pytest.mark.slow
def test_a_topic_that_is_missing_just_while_the_workers_rebalance(site):
    relay, killed = launch_halves(site)
    group = f"{site.prefix}.store.main"
    stopped, _ = site.start("--only", "worker"), site.start("--only", "worker")
    until(lambda: site.kafka.group_state(group) == ("Stable", 3))
    relay.stop()
    killed.kill()
    stopped.stop()  # This begins a rebalance, which waits until the killed worker's session has expired.
    time.sleep(2)  # The third worker asks to join at its next heartbeat, while it still sees the topic.
    delete_topic(site)
    until(lambda: "Rebalance" not in site.kafka.group_state(group)[0])
    site.start("--only", "relay")
    site.sources["main"].run(WRITES)
    site.wait()  # The worker may take half a minute to check the assignment, and this waits longer than the next line.
    assert_indexes(site, BY_TOWN_QUERY)


def test_a_topic_that_another_client_made_without_compaction_is_not_used(site):
    relay, _ = launch_halves(site)
    relay.stop()
    topic = delete_topic(site)
    until(lambda: topic not in site.kafka.topics())
    site.kafka.administer("create_topics", [admin.NewTopic(topic, 2, 1)])
    relay = site.start("--only", "relay")
    until(lambda: "cleanup.policy other than compact" in relay.log)
    assert not site.kafka.read(topic)
    delete_topic(site)
    assert_exact_and_replayable(site)


@pytest.mark.slow
def test_a_topic_made_again_that_outgrows_a_stopped_workers_offsets(site):
    relay, worker = launch_halves(site)
    worker.stop()
    publish(site, WRITES)
    relay.stop()
    topic = delete_topic(site)
    until(lambda: topic not in site.kafka.topics())
    site.kafka.administer("create_topics", [admin.NewTopic(topic, 2, 1, config={"cleanup.policy": "compact"})])
    site.start("--only", "relay")
    publish(site, "insert into customers (id, town) select n, 'new' from generate_series(1001, 3000) n")
    site.start("--only", "worker")
    assert_exact_and_replayable(site)


@pytest.mark.slow_variants
@pytest.mark.parametrize("worker_is_behind", [True, False], ids=["worker behind", "worker current"])
def test_a_trimmed_topic(site, worker_is_behind):
    _, worker = launch_halves(site)
    if worker_is_behind:
        worker.stop()
    publish(site, WRITES)
    topic = index_field(site, "by_town", "topic")
    site.kafka.set_topic_config(topic, {"cleanup.policy": "delete", "retention.ms": "1500", "segment.ms": "100"})
    until(lambda: not published_rows(site, "by_town"))
    site.kafka.set_topic_config(topic, {"cleanup.policy": "compact"})
    if worker_is_behind:
        site.start("--only", "worker")
    assert_exact_and_replayable(site)


def test_a_topic_that_gains_partitions(site):
    relay, worker = launch_halves(site)
    site.kafka.administer("create_partitions", [admin.NewPartitions(index_field(site, "by_town", "topic"), 5)])
    publish(site, WRITES)
    relay.stop()
    worker.stop()
    site.start()
    publish(site, "delete from customers where id % 3 = 0")
    assert_exact_and_replayable(site)


def test_compaction_removes_a_delete_that_the_worker_never_read(site):
    _, worker = launch_halves(site, topic_config=EAGER_COMPACTION)
    worker.stop()
    publish(site, "delete from customers where id = 7")
    until(lambda: all(json.loads(message.key).get("id") != "7" for message in read_topic(site, "by_town")), 180)
    site.start("--only", "worker")
    assert_exact_and_replayable(site)


@pytest.mark.slow
def test_the_broker_is_down_past_the_delivery_timeout_and_then_the_relay_is_killed(site):
    relay, _ = launch_halves(site)
    site.kafka.crash()
    try:
        site.sources["main"].run(WRITES)
        until(lambda: "Kafka:" in relay.log)
        relay.kill()
        assert site.sources["main"].value("select count(*) from outdex.outbox where hook <> 0") >= 40
    finally:
        site.kafka.start()
    site.start("--only", "relay")
    assert_exact_and_replayable(site)
