"""Index tables that outgrow one table or one server: hash partitions, and several stores."""

import hashlib

import pytest

from support.databases import catalog, unreachable
from support.indexes import assert_indexes, parked
from support.shop import BY_TAG, BY_TAG_QUERY, BY_TOWN, BY_TOWN_QUERY, customers, noise, traffic
from support.waiting import meanwhile

pytestmark = pytest.mark.slow_with_kafka


def with_settings(indexes, **settings):
    return {name: index | settings for name, index in indexes.items()}


def home_of(value, stores):
    return max(stores, key=lambda store: hashlib.md5(f"{store}:{value or ''}".encode()).hexdigest())


def assert_placed(site, index, column, stores):
    for name in stores:
        placed = site.stores[name].run(f"select distinct {column}::text, outdex.store_for(%s, {column}::text) "
                                       f"from {index}", index)
        assert placed
        assert all(home_of(value, stores) == answer == name for value, answer in placed)


def partition_count(store, index):
    return store.value("select count(*) from pg_inherits where inhparent = %s::regclass", index)


def test_hash_partitions(site):
    source = site.add_source(customers())
    site.launch(with_settings(BY_TOWN | BY_TAG, hash_partitions=4))
    assert partition_count(site.store, "by_town") == 4
    site.store.run("create index own_index on by_town (email); create view towns as select town from by_town")
    with meanwhile(traffic(source), pause=0.01):
        site.apply(with_settings(BY_TOWN, hash_partitions=3) | BY_TAG)
        site.wait()
    assert_indexes(site, BY_TOWN_QUERY | BY_TAG_QUERY)
    assert (partition_count(site.store, "by_town"), partition_count(site.store, "by_tag")) == (3, 0)
    assert site.store.value("select indisvalid from pg_index where indexrelid = 'own_index'::regclass")

    source.run("update customers set town = 'moved ' || id % 5 where id % 2 = 0; delete from customers where id < 30")
    assert_indexes(site, BY_TOWN_QUERY)
    source.run("truncate customers")
    assert_indexes(site, BY_TOWN_QUERY)


@pytest.mark.sanitize
def test_entries_are_placed_by_the_documented_rule_and_move_with_their_key(site):
    source = site.add_source(customers() + "update customers set tags = array[id % 9, id % 13]")
    stores = ["one", "two"]
    for name in stores:
        site.add_store(name)
    local = {"local": {"table": "customers", "key": "last_name", "stores": "two"}}
    site.launch(with_settings(BY_TOWN | BY_TAG, stores=stores) | local)
    queries = BY_TOWN_QUERY | BY_TAG_QUERY | {"local": "select last_name, id from customers"}
    assert "relation local" not in catalog(site.stores["one"])

    source.run("update customers set town = 'é ' || id % 17, tags = tags[2:] || array['x'] where id % 2 = 0")
    with meanwhile(traffic(source), pause=0.01):
        site.command("rebuild", "by_town")
    assert_indexes(site, queries)
    assert_placed(site, "by_town", "town", stores)
    assert_placed(site, "by_tag", "tag", stores)

    source.run(f"insert into customers (id, town) values (1000, {noise(10000)})")
    site.wait()
    assert set(parked(site)) == {("by_town", 1000)}
    source.run("update customers set town = null where id = 1000")
    assert_indexes(site, queries)
    assert parked(site) == {}


def test_one_store_being_down_does_not_hold_up_the_other(site):
    source = site.add_source(customers())
    up, down = site.add_store("up"), site.add_store("down")
    site.launch(with_settings(BY_TOWN, stores=["up", "down"]))
    with unreachable(down):
        for step in range(2):
            token = source.value(f"update customers set town = 'step {step} ' || id % 9; "
                                 f"delete from customers where id % 10 = {step}; select outdex.token()")
            assert up.value("select outdex.wait('by_town', %s, '60s')", token)
            assert up.run("select distinct left(town, 6) from by_town") == [(f"step {step}",)]
        assert site.command("wait", "--timeout", "1s", expect=None).returncode in (1, 3)
    assert_indexes(site, BY_TOWN_QUERY)
    assert site.dead_letters() == 0


def test_a_store_is_added_and_another_given_up(site):
    source = site.add_source(customers() + "update customers set town = id % 40")
    site.add_store("one")
    first = site.launch(BY_TOWN)
    site.add_store("two")
    with meanwhile(traffic(source), pause=0.01):
        site.apply(with_settings(BY_TOWN, stores=["one", "two"]))
        assert first.stop() == 0
        site.start()
        site.wait()
    assert_indexes(site, BY_TOWN_QUERY)
    assert_placed(site, "by_town", "town", ["one", "two"])

    site.apply(with_settings(BY_TOWN, stores=["two"]), "--prune")
    assert_indexes(site, BY_TOWN_QUERY)
    assert "relation by_town" not in catalog(site.stores["one"])
