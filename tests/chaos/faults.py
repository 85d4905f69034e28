"""The kinds of fault. Each does its harm, lets it last, and undoes whatever an operator or the world would."""

import contextlib
import dataclasses
import os
import random
import signal
import subprocess
import time

import psycopg2

from support.backups import back_up, restore
from support.deployment import assert_sanitary
from support.postgres import ADMIN, OWNER
from support.tenants import BY_EMAIL_QUERY, tenant
from support.waiting import until

from . import schema
from .application import Client
from .brokers import partitions_of
from .copies import Staging

KINDS = {}
ELECTION_SECONDS = 120


@dataclasses.dataclass
class Kind:
    inflict: object
    targets: str   # a group of targets()
    weight: float
    claims: tuple  # what of its target no other fault may have meanwhile
    prepare: object = None  # runs before the round, while all is quiet, and its result is the fault's `prepared`


@dataclasses.dataclass
class Fault:
    kind: str
    target: str
    start: float
    seconds: float
    seed: int
    prepared: object = None

    def __post_init__(self):
        self.dice = random.Random(self.seed)

    def claims(self):
        return sorted(claim.format(self.target) for claim in KINDS[self.kind].claims)

    def last(self):
        time.sleep(self.seconds)

    def __str__(self):
        return f"{self.kind} {self.prepared or self.target} for {self.seconds:.1f} s"


def kind(targets, weight, *claims, prepare=None):
    def register(inflict):
        KINDS[inflict.__name__] = Kind(inflict, targets, weight, claims or ("{}",), prepare)
        return inflict
    return register


@kind("daemons", 14)
def kill_daemon(cluster, fault):
    cluster.running_daemon(fault.target).kill()
    fault.last()
    cluster.start_daemon(fault.target)


@kind("daemons", 5)
def restart_daemon(cluster, fault):
    status = cluster.running_daemon(fault.target).stop()
    assert status in (0, -signal.SIGTERM), f"{fault.target} exited {status} on SIGTERM"
    cluster.start_daemon(fault.target)


@kind("daemons", 14)
def freeze_daemon(cluster, fault):
    daemon = cluster.running_daemon(fault.target)
    daemon.freeze()
    fault.last()
    daemon.thaw()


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
    back_up(server)
    fault.last()
    with server.outage():
        server.crash()
        server.restores += 1
        server.is_just_restored = True
        restore(server, new_timeline)


# These keep clear of `apply`: a definition that the server has lost is the operator's to apply again.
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


def change_owner(database, fault, there, back):
    """The operator gives way to any other session, or the application could deadlock with it."""
    with contextlib.closing(Client(database, ADMIN)) as client:
        client.insist_politely(there)
        fault.last()
        client.insist_politely(back)


def change_table_owner(database, fault, table, role):
    change_owner(database, fault, *(f"alter table if exists {table} owner to {owner}" for owner in (role, OWNER)))


# The application and outdex have the rights of `heir`, and not those of `stranger`.
@kind("sources", 2, "tables of {}", "file")
def give_away_table(cluster, fault):
    table = fault.dice.choice(["customers", "low", "films", "roles"])
    change_table_owner(cluster.site.sources[fault.target], fault, table, "heir")


@kind("sources", 1, "tables of {}", "file")
def give_away_our_table(cluster, fault):
    table = fault.dice.choice(["outdex.outbox", "outdex.captures", "outdex.lease"])
    change_table_owner(cluster.site.sources[fault.target], fault, table, fault.dice.choice(["heir", "stranger"]))


@kind("stores", 1, "{}", "file")
def give_away_store_table(cluster, fault):
    table = fault.dice.choice(["outdex.progress", "outdex.tombstones", "outdex.parked"])
    change_table_owner(cluster.site.stores[fault.target], fault, table, fault.dice.choice(["heir", "stranger"]))


@kind("sources", 1, "tables of {}", "tenants of {}", "file")
def give_away_everything(cluster, fault):
    change_owner(cluster.site.sources[fault.target], fault,
                 f"reassign owned by {OWNER} to heir", f"reassign owned by heir to {OWNER}")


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


def some_links(cluster, fault):
    share = fault.dice.choice([0.3, 0.6, 1])
    return [link for link in cluster.proxies[fault.target].links() if fault.dice.random() < share]


@kind("proxies", 12, "network of {}")
def cut_connections(cluster, fault):
    for link in some_links(cluster, fault):
        link.cut()


@kind("proxies", 6, "network of {}")
def lose_replies(cluster, fault):
    links = some_links(cluster, fault)
    for link in links:
        link.stall_replies()
    fault.last()
    for link in links:
        link.cut()


@kind("proxies", 6, "network of {}")
def delay_connections(cluster, fault):
    links = some_links(cluster, fault)
    for link in links:
        link.stall()
    fault.last()
    for link in links:
        link.resume()


@kind("proxies", 5, "network of {}")
def black_hole(cluster, fault):
    proxy = cluster.proxies[fault.target]
    proxy.black_hole()
    fault.last()
    proxy.admit_new_links()
    proxy.cut()


def run_briefly(site, seconds, *arguments, may_be_copy=False):
    """A command may fail among faults, or be killed halfway, but it may not crash."""
    with site.spawn(*arguments) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        process.kill()
        errors = process.stderr.read()
    assert_sanitary(errors)
    is_refused_copy = process.returncode == 2 and may_be_copy
    assert is_refused_copy or process.returncode in (0, 1, 3, -signal.SIGKILL), (
        f"{arguments} exited {process.returncode}: {errors}")


@kind("indexes", 6, "file")
def rebuild(cluster, fault):
    origin = fault.dice.choice(["topic", "source"]) if cluster.brokers else "source"
    run_briefly(cluster.site, fault.seconds, "rebuild", fault.target, "--from", origin)


# `apply` rightly refuses shards whose columns differ, as they do halfway through a migration.
@kind("files", 3, "file", "tables of eu", "tables of us")
def redefine_index(cluster, fault):
    cluster.write_file(not cluster.is_widened)
    run_briefly(cluster.site, fault.seconds, "apply")


@kind("captures", 6, "file", "tables of eu", "tables of us")
def switch_capture(cluster, fault):
    """Most of the time is spent on the WAL."""
    cluster.site.capture = "trigger" if cluster.site.capture == "wal" and fault.dice.random() < 0.5 else "wal"
    cluster.write_file(cluster.is_widened)
    run_briefly(cluster.site, 3 * fault.seconds, "apply")


SLOT_HARM = ["pg_drop_replication_slot(slot_name)", "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"]


@kind("slots", 6, "slot of {}")
def lose_slot(cluster, fault):
    with contextlib.closing(Client(cluster.site.sources[fault.target], ADMIN)) as client:
        client.insist(unless_done(
            f"perform pg_terminate_backend(active_pid, 2000), {fault.dice.choice(SLOT_HARM)} from pg_replication_slots",
            "object_in_use or undefined_object or object_not_in_prerequisite_state or invalid_parameter_value"))


@kind("exports", 10, "network of {}")
def harm_export(cluster, fault):
    """Each request meets its own fate. A write that was held lands when the fault ends."""
    proxy = cluster.table_proxy
    fates = fault.dice.choice([["throttle"], ["lose_reply", "forward"], ["hold", "forward"], ["fail", "empty_page"]])
    proxy.choose = lambda request: fault.dice.choice(fates)
    fault.last()
    proxy.mend()


@kind("files", 1, "file", prepare=Staging)
def run_copy(cluster, fault):
    """Other faults may silence the original. The copy is gone before it could take that for a death."""
    staging, seconds = fault.prepared, 3 + min(fault.seconds, 4)
    if staging.runs_apply:
        run_briefly(staging.site, seconds, "apply", may_be_copy=True)
    daemon = staging.site.start()
    time.sleep(seconds)
    assert daemon.process.poll() in (None, 2), f"{daemon.log_file} exited {daemon.process.returncode}"
    daemon.kill()
    with contextlib.closing(Client(cluster.site.stores["north"])) as store:
        assert not store.attempt(lambda session: session.run("select from by_town where town = 'scrubbed'")), (
            f"the live index has rows of a copy: {staging}")


def unless_done(statement, condition):
    """For a statement that is repeated if its server crashed before answering."""
    return f"do $$ begin {statement}; exception when {condition} then null; end $$"


# Each is a list of transactions, with the fault's time between them.
MIGRATIONS = [
    ["alter table customers add if not exists extra int default 7", "alter table customers drop if exists extra"],
    ["alter table customers alter email type text using md5(email)"],
    ["alter table actors alter name type text using case when id < 0 then name else md5(name) end"],
    ["alter table customers rename email to held; alter table customers rename spare to email; "
     "alter table customers rename held to spare"],
    [unless_done("alter table customers rename email to address", "undefined_column"),
     unless_done("alter table customers rename address to email", "undefined_column")],
    ["alter table customers alter email type varchar(80)", "alter table customers alter email type text"],
    ["truncate low"],
    ["vacuum full films"],
    ["vacuum full customers"],
    ["lock table customers; drop table high; "
     "create table high partition of customers for values from (200) to (maxvalue)"],
    ["alter table customers detach partition high; delete from high where id % 7 = 0; "
     "alter table customers attach partition high for values from (200) to (maxvalue)"],
    ["alter table customers disable trigger user", "alter table customers enable trigger user"],
    ["alter table roles disable trigger user", "alter table roles enable trigger user"],
]


@kind("sources", 9, "tables of {}")
def migrate(cluster, fault):
    first, *later = fault.dice.choice(MIGRATIONS)
    with contextlib.closing(Client(cluster.site.sources[fault.target])) as client:
        client.insist(first)
        for statement in later:
            fault.last()
            client.insist(statement)


def change_and_check(cluster, fault, statement, index, columns, relation):
    """No other fault writes the table meanwhile, so an index that covers the token must equal it."""
    source, (store_name,) = cluster.site.sources[fault.target], schema.indexes(False)[index]["stores"]
    restores = source.server.restores

    def compare(session):
        with contextlib.suppress(psycopg2.errors.InsufficientPrivilege):  # A stranger may own outdex.progress.
            if session.value("select outdex.wait(%s, %s, '2s')", index, token):
                found = session.run(f"select {columns} from {index} where _source = %s", fault.target)
                assert set(found) == set(wanted) or restores != source.server.restores, (
                    f"{index} covered `{statement}` too early: {set(found) ^ set(wanted)}")

    with contextlib.closing(Client(source)) as client:
        client.insist(statement)
        token = client.attempt(lambda session: session.value("select outdex.token()"))
        wanted = client.attempt(lambda session: session.run(f"select {columns} from {relation}"))
    if token and wanted is not None:
        with contextlib.closing(Client(cluster.site.stores[store_name])) as store:
            store.attempt(compare)


FILL = "insert into ledger select n % 4, n, {v} from generate_series({v}, {v} + 300) n on conflict do nothing"
UPKEEP = [
    FILL,
    "truncate day_1",
    "truncate day_2_odd",
    "truncate other_days; " + FILL,
    "drop table if exists day_1; create table day_1 partition of ledger for values in (1)",
    "drop table day_2_even; create table day_2_even partition of day_2 for values with (modulus 2, remainder 0)",
    "drop table day_1; create table day_1 (like ledger); "
    "insert into day_1 select 1, n, {v} from generate_series(1, 99) n; "
    "alter table ledger attach partition day_1 for values in (1)",
    "alter table ledger detach partition day_2; delete from day_2 where id % 3 = 0; update day_2 set v = {v}; "
    "alter table ledger attach partition day_2 for values in (2)",
    "drop table if exists day_3; truncate other_days; create table day_3 partition of ledger for values in (3)",
    "drop table if exists day_3",
    "vacuum full ledger",
]


@kind("sources", 12, "ledger of {}")
def keep_up_partitions(cluster, fault):
    change_and_check(cluster, fault, fault.dice.choice(UPKEEP).format(v=fault.dice.randrange(1000)),
                     "ledger_by_v", "day, id, v", "ledger")


@kind("sources", 4, "notes of {}")
def wake_table(cluster, fault):
    """One change in four is large enough for the relay to set the table aside."""
    rows = fault.dice.choice([1, 5, 20, 12000])
    change_and_check(cluster, fault, f"""
        delete from notes where id > {rows};
        insert into notes (id, v) select n, {fault.dice.randrange(1000)} from generate_series(1, {rows}) n
        on conflict (id) do update set v = excluded.v""", "notes_by_v", "day, id, v", "notes")


# tenant_0 stays, since `apply` needs one tenant. A step whose schemas are not as it expects does nothing.
TENANCY = [
    tenant("{one}", rows=30),
    tenant("{one}", rows=0),
    "drop schema if exists {one} cascade;" + tenant("{one}", rows=10),
    "drop schema {one} cascade",
    "alter schema {one} rename to {other}",
    "alter schema {one} rename to held; alter schema {other} rename to {one}; alter schema held rename to {other}",
    "truncate {one}.users",
    "alter table {one}.users alter email type text using md5(email)",
    "null",
]
WRITE_TO_TENANTS = """
    do $$ declare tenant text; begin
        for tenant in select schemaname from pg_tables where tablename = 'users' loop
            execute format('delete from %1$I.users where id = mod({v}, 20); insert into %1$I.users values ({v}, {v}) '
                           'on conflict (id) do update set email = md5(users.email)', tenant);
        end loop;
    end $$"""


@kind("sources", 12, "tenants of {}")
def change_tenants(cluster, fault):
    one, other = (f"tenant_{number}" for number in fault.dice.sample(range(1, 6), 2))
    change = unless_done(fault.dice.choice(TENANCY).format(one=one, other=other).rstrip(";"),
                         "duplicate_schema or invalid_schema_name or undefined_table")
    change_and_check(cluster, fault, change + ";" + WRITE_TO_TENANTS.format(v=fault.dice.randrange(60)),
                     "by_email", "_schema, id, email", f"({BY_EMAIL_QUERY['by_email']}) users")


def targets(cluster):
    sources, stores = list(cluster.site.sources), list(cluster.site.stores)
    nodes = len(cluster.brokers.nodes) if cluster.brokers else 0
    return {"daemons": list(cluster.roles), "sources": sources, "stores": stores, "databases": sources + stores,
            "brokers": ["Kafka"] * (nodes > 0), "lone brokers": ["Kafka"] * (nodes == 1),
            "replicated brokers": ["Kafka"] * (nodes > 1), "proxies": list(cluster.proxies),
            "indexes": list(schema.indexes(False)), "files": ["by_town"], "captures": ["capture"] * cluster.has_wal,
            "slots": sources * cluster.has_wal, "exports": ["Azurite"] * bool(cluster.azurite)}
