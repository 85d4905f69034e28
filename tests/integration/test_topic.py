"""What is in a topic, and what a worker does with messages that no relay of ours wrote."""

import json

import confluent_kafka
import pytest

from support.indexes import assert_indexes, index_field
from support.kafka import Message
from support.messages import header, headers, published_rows, read_topic, row_message, version, write_topic
from support.shop import BY_TOWN, BY_TOWN_QUERY, customers
from support.waiting import until

pytestmark = pytest.mark.sanitize


@pytest.mark.quick
def test_the_messages_follow_the_documented_format(brokered, kafka):
    source = brokered.add_source(customers(20))
    brokered.launch(BY_TOWN, tables={"customers": {"carry": ["last_name"]}},
                    kafka={"partitions": 3, "topic_config": {"segment.ms": 7654321}})
    source.run("delete from customers where id = 1; update customers set town = null, email = 'é\"' where id = 2")
    brokered.wait()

    rows = published_rows(brokered, "by_town")
    latest = {message.key: message.value for message in rows}
    assert len(latest) == len({(message.key, message.partition) for message in rows}) == 20
    assert latest[b'{"id":"1","_source":"main"}'] is None
    assert json.loads(latest[b'{"id":"2","_source":"main"}']) == {"town": None, "email": 'é"', "last_name": "name 2"}

    messages = read_topic(brokered, "by_town")
    assert {header(message, "format") for message in messages} == {b"1"}
    assert {message.partition for message in messages if header(message, "kind") == b"mark"} == {0, 1, 2}
    assert not any(b"hash of" in (message.value or b"") for message in messages)
    for partition in range(3):
        in_order = [version(message) for message in messages if message.partition == partition]
        assert in_order == sorted(in_order)

    settings = kafka.topic_config(index_field(brokered, "by_town", "topic"))
    assert (settings["cleanup.policy"], settings["segment.ms"]) == ("compact", "7654321")
    assert int(settings["max.compaction.lag.ms"]) < 2 ** 62


def test_undecodable_messages_are_parked_with_all_their_bytes(brokered):
    source = brokered.add_source(customers(20))
    daemon = brokered.launch(BY_TOWN, kafka={"partitions": 1})
    assert daemon.stop() == 0
    unused = max(map(version, read_topic(brokered, "by_town"))) + 1

    def of_row(row_id, value):
        return Message(0, row_message(0, row_id, 0, None).key, value, headers(unused + row_id))

    garbage = [
        of_row(101, b'{"town": "\xff\xfe", "email": null}'), of_row(102, b'{"town": "cut sho'), of_row(103, b""),
        of_row(104, b'{"town": "a\\u0000b", "email": null}'), of_row(105, b'{"town": 1, "email": null}'),
        of_row(106, b"[" * 100000), Message(0, b"\x00\xff", b"\x00binary key", headers(unused)),
        Message(0, b"no headers", b"at all"), Message(0, b"version", b"not a number", headers("soon")),
        Message(0, b'{"_source":"main"}', b'{"snapshot": "a bad mark"}', headers(unused, "mark")),
        Message(0, b'{"id":"ten","_source":"main"}', b'{"town": "bad id", "email": null}', headers(unused))]
    write_topic(brokered, "by_town", garbage)
    source.run("update customers set town = 'after the garbage'")
    brokered.start()
    for _ in range(2):
        assert_indexes(brokered, BY_TOWN_QUERY)
        letters = brokered.store.run("select key, value from outdex.dead_letters where error <> ''")
        assert sorted((bytes(key), bytes(value)) for key, value in letters) == sorted(
            (message.key, message.value) for message in garbage)
        brokered.command("rebuild", "by_town")


def test_a_newer_message_format_is_refused_by_name_and_not_skipped(brokered):
    source = brokered.add_source(customers(5))
    daemon = brokered.launch(BY_TOWN, kafka={"partitions": 1})
    write_topic(brokered, "by_town", [Message(0, b"from", b"the future", headers(1, format_number=7))])
    source.run("update customers set town = 'behind it'")
    until(lambda: "format 7" in daemon.log)
    brokered.command("wait", "--timeout", "1s", expect=1)
    assert brokered.store.value("select count(*) from by_town where town = 'behind it'") == 0
    assert brokered.dead_letters() == 0


def write_and_abort(site, messages):
    writer = confluent_kafka.Producer(site.kafka.properties | {"transactional.id": site.prefix + ".test"})
    writer.init_transactions(60)
    writer.begin_transaction()
    for message in messages:
        writer.produce(index_field(site, "by_town", "topic"), key=message.key, value=message.value,
                       headers=message.headers)
    assert writer.flush(60) == 0
    writer.abort_transaction(60)


def test_an_aborted_transaction_is_published_again_and_never_replayed(brokered):
    """A worker in service may apply what a dying relay never commits, so the outbox must still hold those changes."""
    source = brokered.add_source(customers(5))
    assert brokered.launch(BY_TOWN, kafka={"partitions": 1}).stop() == 0
    unused = max(map(version, read_topic(brokered, "by_town"))) + 1
    source.run("update customers set town = 'later' where id < 3")
    aborted = {"town": "aborted", "email": None}
    write_and_abort(brokered, [row_message(0, 1, unused, aborted), row_message(0, 2, unused + 1, None),
                               row_message(0, 99, unused + 2, aborted)])
    brokered.start()
    brokered.wait()
    assert brokered.store.run("select id, town from by_town where id < 3 order by id") == [(1, "later"), (2, "later")]
    brokered.command("rebuild", "by_town")
    assert_indexes(brokered, BY_TOWN_QUERY)


def test_records_of_an_unknown_source_are_not_indexed(brokered):
    brokered.add_source(customers(5))
    brokered.launch(BY_TOWN, kafka={"partitions": 1})
    write_topic(brokered, "by_town", [row_message(0, 1, 2 ** 62, {"town": "never", "email": None}, source="stranger")])
    assert_indexes(brokered, BY_TOWN_QUERY)


def test_many_tables_get_a_partition_each_and_workers_share_the_tables(brokered, kafka):
    names = [f"t{number}" for number in range(26)]
    source = brokered.add_source("".join(
        f"create table {name} (id int primary key, v int); insert into {name} values (1, 0);" for name in names))
    indexes = {f"by_{name}": {"table": name, "key": ["v"]} for name in names}
    brokered.apply({"by_t0": indexes["by_t0"]})
    assert "partitions" not in brokered.apply(indexes).stderr
    topics = kafka.topics()
    assert [len(topics[brokered.topic(index)].partitions) for index in ("by_t0", "by_t1", "by_t25")] == [4, 1, 1]

    daemons = [brokered.start(), brokered.start("--only", "worker")]
    brokered.wait()

    def applied(daemon):
        return sum(daemon.metric("outdex_records_applied_total", index=f"by_{name}") or 0 for name in names[1:])

    def both_take_part():
        before = [applied(daemon) for daemon in daemons]
        source.run("".join(f"update {name} set v = v + 1;" for name in names))
        brokered.wait()
        return all(applied(daemon) > count for daemon, count in zip(daemons, before))

    until(both_take_part)
    assert_indexes(brokered, {f"by_{name}": f"select v, id from {name}" for name in names})
