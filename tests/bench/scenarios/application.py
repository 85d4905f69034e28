"""What capture costs the application and its database server."""

import contextlib
import itertools
import re
import subprocess
import time
from collections.abc import Callable, Iterator

from support.postgres import ADMIN, Database, Session, binaries

from .. import meters
from ..debezium.settings import Tuning
from ..rig import DEBEZIUM, DIRECT, OUTDEX, WAL, Measures, Rig, Samples
from ..workload import Customers, Index

HOT_ROWS = 10
SHORT_ROUNDS, PIPELINE_ROUNDS = 15, 3  # in each run. The second is for rounds that each start a pipeline
UNTIMED_RUNS = 5
PGBENCH_SECONDS, PGBENCH_CLIENTS, PGBENCH_BRANCHES, PGBENCH_ACCOUNTS = 3, 4, 10, 20_000

IMAGE_TRIGGER = """
create table outbox (id bigserial primary key, source_table text, operation text, image jsonb);
create function write_image() returns trigger language plpgsql as $$
begin
    insert into outbox (source_table, operation, image) values (tg_table_name, tg_op, to_jsonb(new));
    return null;
end $$;
create trigger write_image after insert or update on customers for each row execute function write_image();
"""

# A trigger that only notes a key. It compares no columns, and nothing keeps it from failing a write.
KEY_TRIGGER = """
create table outbox (xid xid8 default pg_current_xact_id(), seq bigserial, key text, primary key (xid, seq));
create function write_key() returns trigger language plpgsql as $$
begin
    insert into outbox (key) values (new.{key});
    return null;
end $$;
create trigger write_key after insert or update on {table} for each row execute function write_key();
"""
CUSTOMERS_KEY_TRIGGER = KEY_TRIGGER.format(table="customers", key="id")

# pgbench's own tables, with few enough accounts that the backfill before each run is short.
PGBENCH_SCHEMA = f"""
create table pgbench_branches (bid int primary key, bbalance int, filler char(88));
create table pgbench_tellers (tid int primary key, bid int, tbalance int, filler char(84));
create table pgbench_accounts (aid int primary key, bid int, abalance int, filler char(84));
create table pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));
insert into pgbench_branches select generate_series(1, {PGBENCH_BRANCHES}), 0;
insert into pgbench_tellers select generate_series(1, {10 * PGBENCH_BRANCHES}), 1, 0;
insert into pgbench_accounts select generate_series(1, {PGBENCH_ACCOUNTS}), 1, 0, '';
"""


def capture(rig: Rig) -> Samples:
    """the time that capture adds to a one-row write, against a trigger that writes a jsonb image, and Debezium"""
    customers, seeds = Customers(rig.rows // 250), itertools.count(1)

    def microseconds(session: Session, statement: str) -> float:
        session.run("vacuum customers")
        loop = f"do $$ begin for n in 1..{customers.rows} loop {statement} end loop; end $$"
        return 1e6 * meters.seconds(lambda: session.run(loop)) / customers.rows

    def trial(captured: Session) -> Measures:
        """Each loop runs right after the same loop with no trigger, so that both meet the same speed of the machine."""
        seed = next(seeds)
        update = f"update customers set town = {customers.town(2 * seed)} where id = n;"
        committed = f"update customers set town = {customers.town(2 * seed + 1)} where id = n; commit;"
        insert = f"insert into customers select n + {seed * customers.rows}, town, name, email, phone, postcode, " \
                 "balance, notes from customers where id = n; commit;"
        times = {name: (microseconds(plain, statement), microseconds(captured, statement))
                 for name, statement in (("added", update), ("committed", committed), ("insert", insert))}
        return {"bare": times["added"][0], "total": times["added"][1]} | {
            name: total - bare for name, (bare, total) in times.items()}

    def decoded(side: str) -> Samples:
        """A slot costs nothing unless it is read, so these run with their readers at work, and one at a time."""
        with rig.pipeline(side, [customers.filled], [customers.by_town]) as reader, writer(reader.source) as session:
            def settled_trial() -> Measures:
                measures = trial(session)
                reader.catch_up()
                return measures

            samples = rig.alternate({side: settled_trial}, SHORT_ROUNDS // 3)
            reader.check()
            return samples

    with contextlib.ExitStack() as stack:
        pipeline = stack.enter_context(rig.pipeline(DIRECT, [customers.filled], [customers.by_town], start=False))
        plain, image, key = (stack.enter_context(writer(stack.enter_context(rig.database(customers.filled + trigger))))
                             for trigger in ("", IMAGE_TRIGGER, CUSTOMERS_KEY_TRIGGER))
        ours = stack.enter_context(writer(pipeline.source))
        samples = rig.alternate({OUTDEX: lambda: trial(ours), "image": lambda: trial(image),
                                 "key": lambda: trial(key)}, SHORT_ROUNDS)
        for side in (WAL, DEBEZIUM):
            samples |= decoded(side) if side in rig.sides else {}
        pipeline.start()
        pipeline.check()
    return samples


@contextlib.contextmanager
def writer(database: Database) -> Iterator[Session]:
    """Its commits are asynchronous, or the disk would set the pace for all sides."""
    with database.session() as session:
        session.run("set synchronous_commit = off")
        yield session


def bulk(rig: Rig) -> Samples:
    """one INSERT of 100,000 rows, against the same with no trigger"""
    customers = Customers(rig.rows // 5)

    def trial(database: Database) -> Measures:
        with writer(database) as session:
            session.run("truncate customers")
            return {"milliseconds": 1000 * meters.seconds(lambda: session.run(customers.insert(1, customers.rows)))}

    with (rig.database(customers.schema) as plain,
          rig.pipeline(DIRECT, [customers.schema], [customers.by_town], start=False) as pipeline):
        samples = rig.alternate({OUTDEX: lambda: trial(pipeline.source), "nothing": lambda: trial(plain)},
                                SHORT_ROUNDS // 2)
        pipeline.start()
        pipeline.check()
    return samples


def alternate_warm(rig: Rig, trial: Callable[[Rig, str], Measures], *sides: str,
                   **others: Callable[[], Measures]) -> Samples:
    """A backlog does not warm a JVM's code that runs once for each batch, so a side's first runs may be untimed."""
    trials = rig.each_side(trial, *sides)
    for side, untimed in trials.items():
        for _ in range(UNTIMED_RUNS if rig.is_first("trickle", side, Tuning()) else 0):
            untimed()
    return rig.alternate(others | trials, PIPELINE_ROUNDS)


def hot(rig: Rig) -> Samples:
    """ten rows updated as fast as one connection can, from the first write until the last is queryable"""
    customers, updates = Customers(HOT_ROWS), rig.rows // 10
    loop = f"""do $$ begin for n in 1..{updates} loop
                   update customers set town = 'Town ' || n where id = 1 + n % {HOT_ROWS};
                   commit;
               end loop; end $$"""

    def trial(rig: Rig, side: str) -> Measures:
        with rig.pipeline(side, [customers.filled], [customers.by_town]) as pipeline:
            with writer(pipeline.source) as session:
                writing = meters.seconds(lambda: session.run(loop))
            behind = meters.seconds(pipeline.catch_up)
            pipeline.check()
            return {"updates": updates / (writing + behind), "behind": 1000 * behind}

    def key_only() -> Measures:
        with rig.database(customers.filled + CUSTOMERS_KEY_TRIGGER) as database, writer(database) as session:
            return {"updates": updates / meters.seconds(lambda: session.run(loop))}

    return alternate_warm(rig, trial, OUTDEX, DEBEZIUM, key=key_only)


def pgbench(rig: Rig) -> Samples:
    """pgbench's own throughput with nothing, with outdex and with Debezium"""
    index = Index("pgbench_accounts_by_balance", "pgbench_accounts", "abalance", identity="aid")

    def alone(trigger: str = "") -> Measures:
        with rig.database(PGBENCH_SCHEMA + trigger) as database:
            return {"transactions": transactions_a_second(database, rig)}

    def trial(rig: Rig, side: str) -> Measures:
        with rig.pipeline(side, [PGBENCH_SCHEMA], [index]) as pipeline:
            rate = transactions_a_second(pipeline.source, rig)
            # A pipeline that fell behind has left the application more than its share of the cores.
            behind = meters.seconds(pipeline.catch_up)
            pipeline.check()
            return {"transactions": rate, "behind": 1000 * behind}

    return alternate_warm(rig, trial, OUTDEX, DEBEZIUM, WAL, nothing=alone,
                          key=lambda: alone(KEY_TRIGGER.format(table=index.table, key=index.identity)))


def transactions_a_second(database: Database, rig: Rig) -> float:
    program, script = binaries() / "pgbench", rig.directory() / "tpcb.sql"
    builtin = subprocess.run([program, "--show-script=tpcb-like"], capture_output=True, text=True, check=True).stderr
    script.write_text(builtin.replace("100000 * :scale", str(PGBENCH_ACCOUNTS)))
    database.run("checkpoint", role=ADMIN)
    report = subprocess.check_output(
        [program, "--no-vacuum", "--protocol=prepared", f"--file={script}", f"--scale={PGBENCH_BRANCHES}",
         f"--client={PGBENCH_CLIENTS}", f"--time={PGBENCH_SECONDS}", database.url()], text=True)
    return float(re.findall(r"^tps = ([\d.]+)", report, re.MULTILINE)[0])


def idle(rig: Rig) -> Samples:
    """the CPU that is used while nothing is written"""
    def trial(rig: Rig, side: str) -> Measures:
        customers = Customers(1000)
        with rig.pipeline(side, [customers.filled], [customers.by_town]) as pipeline:
            time.sleep(1)  # lets the start-up's own work end
            measures = pipeline.idle_cpu()
            pipeline.check()
            return measures

    return rig.alternate(rig.each_side(trial, OUTDEX, DEBEZIUM))
