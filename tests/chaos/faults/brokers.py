"""Brokers die, freeze and lose records."""

import contextlib
import os
import time

from support.waiting import until

from ..brokers import partitions_of
from .kinds import kind

ELECTION_SECONDS = 120


def some_partition(cluster, fault):
    """A topic, one of its partitions and the node that leads it; or three Nones while there is no such thing."""
    leaders = {place: node for place, node in cluster.brokers.leaders().items()
               if place[0].startswith(cluster.site.prefix)}
    place = fault.dice.choice(sorted(leaders)) if leaders else (None, None)
    return *place, leaders.get(place)


def some_leader(cluster, fault):
    return some_partition(cluster, fault)[2] or cluster.brokers.nodes[0]


@kind("brokers", 0.5)
def kill_broker(cluster, fault):
    leader = some_leader(cluster, fault)
    leader.crash()
    leader.start()


@kind("brokers", 0.2)
def restart_broker(cluster, fault):
    leader = some_leader(cluster, fault)
    leader.process.terminate()
    leader.process.wait()
    leader.start()


@kind("brokers", 3)
def freeze_broker(cluster, fault):
    with fault.dice.choice(cluster.brokers.nodes).frozen():
        fault.last()


@kind("lone brokers", 0.8)
def lose_tail(cluster, fault):
    """As in a power cut: what some partitions have acknowledged lately never reached the disk."""
    node, = cluster.brokers.nodes
    sizes = {}
    for _ in range(fault.dice.randint(1, 3)):
        topic, partition, _ = some_partition(cluster, fault)
        if segment := node.last_segment(topic, partition):
            sizes[segment] = segment.stat().st_size
    time.sleep(1 + fault.seconds)
    node.crash()
    for segment, size in sizes.items():
        os.truncate(segment, size)
    node.start()


def is_alone(leader, topic, partition):
    state = partitions_of(leader).get((topic, partition))
    return state and len(state.isrs) <= 1


def is_replaced(leader, witness, topic, partition):
    state = partitions_of(witness).get((topic, partition))
    return state and state.leader not in (-1, leader.id)


@kind("replicated brokers", 1.5)
def elect_uncleanly(cluster, fault):
    """A leader goes on alone and then falls silent, and a follower that lacks its last records takes over."""
    brokers = cluster.brokers
    topic, partition, leader = some_partition(cluster, fault)
    if not leader:
        return
    with contextlib.ExitStack() as silence, contextlib.ExitStack() as followers:
        for follower in set(brokers.nodes) - {leader}:
            followers.enter_context(follower.frozen())
        until(lambda: is_alone(leader, topic, partition), ELECTION_SECONDS)
        time.sleep(2 + fault.seconds)
        silence.enter_context(leader.frozen())
        followers.close()
        until(lambda: is_replaced(leader, follower, topic, partition), ELECTION_SECONDS)


@kind("brokers", 1, "{}", "file")
def delete_topic(cluster, fault):
    if topics := cluster.site.topics():
        cluster.brokers.delete_topics([fault.dice.choice(topics)])
