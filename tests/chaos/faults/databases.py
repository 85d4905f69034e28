"""Servers crash, lose their history or their slot, and have their clocks stepped."""

import contextlib
import time

from support.backups import back_up, restore
from support.postgres import ADMIN

from ..application import Client, unless_done
from .kinds import kind


def stop_server(server, mode, seconds):
    with server.outage():
        server.stop(mode)
        time.sleep(seconds)
        server.start()


@kind("databases", 7)
def crash_database(cluster, fault):
    stop_server(cluster.servers[fault.target], "immediate", fault.seconds / 3)


@kind("databases", 3)
def restart_database(cluster, fault):
    stop_server(cluster.servers[fault.target], "fast", 0)


@kind("databases", 5)
def freeze_database(cluster, fault):
    with cluster.servers[fault.target].frozen():
        fault.last()


def lose_history(server, fault, new_timeline):
    server.doubts += 1
    back_up(server)
    fault.last()
    with server.outage():
        server.crash()
        server.restores += 1
        server.is_just_restored = True
        restore(server, new_timeline)
        server.doubts += 1


# These never overlap `apply`, since an operator would have to apply a lost definition again.
@kind("sources", 1.5, "{}", "tables of {}", "file")
def restore_source(cluster, fault):
    lose_history(cluster.servers[fault.target], fault, new_timeline=False)


@kind("stores", 1.5, "{}", "file")
def restore_store(cluster, fault):
    lose_history(cluster.servers[fault.target], fault, new_timeline=False)


@kind("databases", 1.5, "{}", "tables of {}", "file")
def fail_over(cluster, fault):
    lose_history(cluster.servers[fault.target], fault, new_timeline=True)


@kind("databases", 4)
def step_clock(cluster, fault):
    """The clock jumps ahead or not, steps back, and in the end returns to the latest time that it has shown.

    Tokens cannot tell a source's two histories apart if it is both restored and set back, so those two never meet.
    """
    server = cluster.servers[fault.target]
    server.set_clock(latest := server.seconds_ahead + fault.dice.choice([0, 0, 2, 30, 3600]))
    time.sleep(fault.seconds / 3)
    if not (server.is_just_restored and fault.target in cluster.site.sources):
        # In a store, outdex.wait() would sleep for the length of the step, as pg_sleep() does.
        steps = [1, 5, 30, 3600, 86400] if fault.target in cluster.site.sources else [1, 3]
        server.set_clock(latest - fault.dice.choice(steps))
    time.sleep(fault.seconds * 2 / 3)
    server.set_clock(latest)


SLOT_HARM = ["pg_drop_replication_slot(slot_name)", "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"]


@kind("slots", 6, "slot of {}")
def lose_slot(cluster, fault):
    with contextlib.closing(Client(cluster.site.sources[fault.target], ADMIN)) as client:
        client.insist(unless_done(
            f"perform pg_terminate_backend(active_pid, 2000), {fault.dice.choice(SLOT_HARM)} from pg_replication_slots",
            "object_in_use or undefined_object or object_not_in_prerequisite_state or invalid_parameter_value"))
