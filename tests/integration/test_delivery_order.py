"""Order and repeats do not matter. These tests stand in for the relay, and write the topic themselves."""

import json
import random

import confluent_kafka
import pytest

from support.indexes import differences, index_field, parked
from support.kafka import Message
from support.messages import compact, header, headers, read_topic, row_message, version
from support.waiting import until

pytestmark = [pytest.mark.xdist_group("delivery order"), pytest.mark.sanitize]

PARTITIONS = 2
VERSION_STEP = 1000  # leaves room for marks, each of which needs a version of its own
INDEXES = {
    "by_town": {"table": "t", "key": "town"},
    "sparse": {"table": "t", "key": "town", "where": "town < 'c'"},
    "by_tag": {"table": "t", "compute": {"tag": "unnest(tags)"}, "key": "tag", "hash_partitions": 2},
    "by_number": {"table": "t", "compute": {"number": "code::int"}, "key": "number"},
}
QUERIES = {
    "by_town": "select town, id from t",
    "sparse": "select town, id from t where town < 'c'",
    "by_tag": "select distinct unnest(tags) as tag, id from t",
    "by_number": "select code::int as number, id from t where code <> 'bad'",
}


class StandInRelay:
    """Keeps the source table at the newest version of each row, as the truth to compare with."""

    def __init__(self, site):
        self.site, self.truth = site, site.sources["main"].session()
        self.topic = index_field(site, "by_town", "topic")
        self.writer = confluent_kafka.Producer(site.kafka.properties | {"enable.idempotence": True, "linger.ms": 0})
        self.real_mark = max((message for message in read_topic(site, "by_town") if header(message, "kind") == b"mark"),
                             key=version)
        self.last_version = self.marked_version = version(self.real_mark)
        self.mark_time = json.loads(self.real_mark.value)["time"]

    def change(self, row_id, columns):
        """Makes a change, and returns its message without sending it."""
        self.truth.run("delete from t where id = %s", row_id)
        if columns:
            self.truth.run("insert into t values (%s, %s, %s, %s)", row_id, *columns.values())
        self.last_version += VERSION_STEP
        return row_message(row_id % PARTITIONS, row_id, self.last_version, columns)

    def deliver(self, messages, covering=0):
        """Returns once they are applied. All changes up to version `covering` must have been delivered by then."""
        self.marked_version = max(self.marked_version, covering) + 1
        self.mark_time += 1000
        body = json.loads(self.real_mark.value) | {"time": self.mark_time, "sent": self.mark_time,
                                                   "as_of": self.marked_version - 1}
        del body["previous"], body["records"]  # With no link, a mark lets records come late and twice.
        marks = [Message(partition, self.real_mark.key, compact(body), headers(self.marked_version, "mark"))
                 for partition in range(PARTITIONS)]
        for message in messages + marks:
            self.writer.produce(self.topic, key=message.key, value=message.value, partition=message.partition,
                                headers=message.headers)
        assert self.writer.flush(60) == 0
        until(lambda: self.site.store.value("select bool_and(extract(epoch from complete_to) * 1000000 >= %s) "
                                            "from outdex.indexes", self.mark_time))

    def assert_exact(self):
        assert differences(self.site, QUERIES) == {}
        bad_rows = self.truth.run("select id from t where code = 'bad'")
        assert set(parked(self.site)) == {("by_number", row_id) for row_id, in bad_rows}


@pytest.fixture(scope="module")
def relay(deploy, kafka):
    with deploy(kafka) as site:
        site.add_source("create table t (id int primary key, town text, tags text[], code text)")
        site.launch(INDEXES, kafka={"partitions": PARTITIONS}).stop()
        site.start("--only", "worker")
        yield StandInRelay(site)


def random_columns(dice):
    if dice.random() < 0.3:
        return None
    return {"town": dice.choice(["a", "b", "c", "d", None]), "tags": dice.choice([None, "{}", "{x}", "{x,y,x}", "{z}"]),
            "code": dice.choice(["1", "2", "3", "4", "5", "bad"])}


def disorder(history, dice):
    """Each message comes late by up to a random reach, and half of them come again at any later time."""
    reach = dice.choice([3, 30, 300])
    arrivals = [(place + dice.uniform(0, reach), message) for place, message in enumerate(history)]
    repeats = [(moment + dice.uniform(0, len(history)), message) for moment, message in arrivals if dice.random() < 0.5]
    return [message for _, message in sorted(arrivals + repeats, key=lambda arrival: arrival[0])]


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 100))])
def test_any_delivery_of_a_history_ends_in_the_same_index(relay, seed):
    dice = random.Random(seed)
    history = [relay.change(dice.randrange(25), random_columns(dice)) for _ in range(150)]
    undelivered = {version(message) for message in history} | {relay.last_version + VERSION_STEP}
    queue = disorder(history, dice)
    while queue:
        size = dice.choice([1, 5, 20, 60])
        batch, queue = queue[:size], queue[size:]
        undelivered -= set(map(version, batch))
        relay.deliver(batch, covering=dice.choice([0, min(undelivered) - VERSION_STEP]))
    relay.assert_exact()


def test_a_delete_that_comes_again_spares_the_later_insert(relay):
    row = {"town": "a", "tags": "{x}", "code": "1"}
    first, delete, second = relay.change(100, row), relay.change(100, None), relay.change(100, row | {"town": "b"})
    for message in (first, delete, second, delete, first):
        relay.deliver([message])
    relay.assert_exact()


def test_an_insert_that_comes_after_its_tombstone_was_purged_stays_dead(relay):
    insert, delete = relay.change(101, {"town": "a", "tags": "{x}", "code": "1"}), relay.change(101, None)
    relay.deliver([delete])
    relay.deliver([insert])
    relay.assert_exact()

    relay.deliver([], covering=relay.last_version)
    until(lambda: relay.site.store.value("select count(*) = 0 from outdex.tombstones"))
    relay.site.daemons[-1].stop()  # so that nothing is remembered outside the store
    relay.site.start("--only", "worker")
    relay.deliver([insert])
    relay.assert_exact()
