"""The application: writers that must never fail, and a reader that checks the promise of tokens."""

import collections
import itertools
import random
import time

import psycopg2

from support.postgres import OWNER

PROBED_ROWS = 8  # enough to fall in every partition of a topic
FIRST_PASSING_ID = 100


def unless_done(statement, condition):
    """For a statement that is repeated if its server crashed before answering."""
    return f"do $$ begin {statement}; exception when {condition} then null; end $$"


class Client:
    """A connection that reconnects after an outage of its server. Any other error is a failure."""

    def __init__(self, database, role=OWNER):
        self.database, self.role, self.session, self.outages = database, role, None, 0

    def attempt(self, action):
        """Returns action(session), or None if an outage got in the way."""
        server = self.database.server
        clock = server.seconds_ahead
        try:
            if not self.session:
                self.outages = server.outages
                if self.outages % 2:
                    time.sleep(0.05)
                    return None
                self.session = self.database.session(self.role)
                self.session.run("set lock_timeout = '60s'")
            return action(self.session)
        except psycopg2.Error as error:
            if isinstance(error, psycopg2.errors.LockNotAvailable) and server.seconds_ahead > clock:
                self.close()  # The server's own timeout has jumped ahead with its clock.
                return None
            if server.outages == self.outages or self.reaches_primary():
                raise
            self.close()
            return None

    def reaches_primary(self):
        """An outage may have broken the connection, even since its last statement, or have left it on a standby."""
        if not self.session:
            return False
        try:
            self.session.run("rollback")
            return self.session.value("show transaction_read_only") == "off"
        except psycopg2.Error:
            if self.session.connection.closed:
                return False
            raise

    def insist(self, statement):
        while not self.attempt(lambda session: session.run(statement) or True):
            pass

    def insist_politely(self, statement):
        while True:
            try:
                return self.insist(f"set local lock_timeout = '50ms'; {statement}")
            except (psycopg2.errors.LockNotAvailable, psycopg2.errors.DeadlockDetected):
                time.sleep(0.05)

    def close(self):
        if self.session:
            self.session.close()
        self.session = None


class Writer:
    """Each has ids of its own, so that the application cannot deadlock with itself."""

    def __init__(self, source, seed, tally):
        self.client, self.dice, self.tally = Client(source), random.Random(seed), tally

    def word(self):
        return f"'town {self.dice.randrange(9)}'"

    def quick_statement(self):
        row, other, film, actor = (self.dice.randint(1, most) for most in (400, 400, 110, 30))
        return self.dice.choice([
            f"insert into customers (id, town, tags) values ({row}, {self.word()}, array[{self.word()}]) "
            "on conflict do nothing",
            f"insert into customers (id, town) select n, {self.word()} from generate_series({row}, {row} + 5) n "
            "on conflict do nothing",
            f"update customers set town = {self.word()}, stamp = stamp + 1 where id between {row} and {row} + 4",
            f"update customers set tags = tags[2:] || array[{self.word()}], town = null where id = {row}",
            f"update customers set last_name = {self.word()} where id = {row}",
            f"update customers set id = {other} where id = {row} and not exists "
            f"(select from customers where id = {other})",
            f"delete from customers where id between {row} and {row} + 2",
            f"begin; delete from customers where id = {row}; rollback",
            f"insert into films values ({film}, {self.word()}) on conflict (id) do update set title = excluded.title",
            f"delete from films where id = {film}",
            f"insert into roles values ({film}, {actor}) on conflict do nothing",
            f"delete from roles where film = {film}",
            f"update actors set name = 'actor {row}' where id = {actor}"])

    def write_quickly(self):
        self.client.attempt(lambda session: self.count(session.run(self.quick_statement())))

    def write_slowly(self):
        """Commits long after later transactions have, and changes many rows."""
        def write(session):
            session.run(f"""
                begin;
                delete from customers where id between {first} and {first} + 20;
                insert into customers (id, tags) select n, array[{self.word()}]
                from generate_series({first} + 21, {first} + 99) n
                on conflict (id) do update set town = {self.word()}""")
            time.sleep(self.dice.uniform(0, 0.8))  # pg_sleep() would follow the server's clock.
            self.count(session.run("commit"))

        first = self.dice.randint(500, 1400)
        self.client.attempt(write)

    def write_in_bulk(self):
        """Large enough to be noted as runs, and to be written to a store in shares."""
        first = self.dice.randint(1, 1500)
        self.client.attempt(lambda session: self.count(session.run(f"""
            delete from loads where id between {first} and {first} + 1500;
            insert into loads select n, {self.word()} from generate_series({first} + 300, {first} + 2500) n
            on conflict (id) do update set town = excluded.town""")))
        time.sleep(self.dice.uniform(0, 2))

    def count(self, _):
        self.tally["writes"] += 1


class Probe:
    """Stamps rows with a rising number and takes a token. Once an index covers the token, it must show no lower stamp.

    One row is inserted and its forerunner deleted each time, so a missed delete shows as a low stamp too.
    """

    def __init__(self, site, name, tally):
        self.name, self.tally = name, tally
        self.source = Client(site.sources[name])
        self.stores = {store: Client(database) for store, database in site.stores.items()}
        self.stamps = itertools.count(1)
        self.awaited = {}
        tag_store = site.store.value("select outdex.store_for('by_tag', 'probe')")
        self.homes = {"by_town": "north", "by_tag": tag_store, "sparse": "south", "by_actor": "north"}

    def write(self, session):
        stamp, restores = next(self.stamps), self.source.database.server.restores
        token = session.value(f"""
            delete from customers where id < -{FIRST_PASSING_ID};
            insert into customers (id, town, tags, stamp)
            select -n, 'probe', array['probe'], {stamp}
            from (select generate_series(1, {PROBED_ROWS}) union all select {FIRST_PASSING_ID + stamp}) ids (n)
            on conflict (id) do update set stamp = excluded.stamp;
            update actors set stamp = {stamp} where id = -1;
            select outdex.token()""")
        for index in self.homes:
            self.awaited.setdefault(index, (token, stamp, restores))

    def look(self, session, index):
        token, stamp, restores = self.awaited[index]
        try:
            if not session.value("select outdex.wait(%s, %s, '30ms')", index, token):
                return
        except psycopg2.errors.InsufficientPrivilege:
            return  # While another role owns outdex.progress, an error is the only correct answer.
        entries = session.run(f"select id, stamp from {index} where _source = %s and id < 0", self.name)
        del self.awaited[index]
        if restores != self.source.database.server.restores:
            return  # the source itself may have lost the write
        standing = [row for row, _ in entries if row > -FIRST_PASSING_ID]
        assert len(standing) == PROBED_ROWS and all(found >= stamp for _, found in entries), (
            f"{index} covered token {token} of stamp {stamp} too early; it holds (id, stamp) {sorted(entries)}")
        self.tally["tokens checked"] += 1

    def step(self):
        self.source.attempt(self.write)
        for index in list(self.awaited):
            self.stores[self.homes[index]].attempt(lambda session: self.look(session, index))


class Application:
    def __init__(self, site, seed):
        self.tallies = collections.defaultdict(collections.Counter)  # one for each thread
        self.writes, self.probes = [], []
        for name, source in site.sources.items():
            self.writes += [Writer(source, f"{seed} {name} quick", self.tallies[name, "quick"]).write_quickly,
                            Writer(source, f"{seed} {name} slow", self.tallies[name, "slow"]).write_slowly,
                            Writer(source, f"{seed} {name} bulk", self.tallies[name, "bulk"]).write_in_bulk]
            self.probes.append(Probe(site, name, self.tallies[name, "probe"]).step)

    def totals(self):
        return sum(self.tallies.values(), collections.Counter())
