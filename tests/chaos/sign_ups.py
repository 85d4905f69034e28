"""Writers that claim keys of a unique index on both shards, and the check that no key is held twice.

A key may be held twice only if a server has lost committed history: a store the key's claim, or a source the write that
gave the key up. Those holdings are "excused", and their duplicates must be reported.
"""

import collections
import itertools
import random
import threading

import psycopg2

from support.claims import await_duplicates, claim
from support.postgres import ADMIN

from .application import Client

INDEX, KEYS = "by_login", 60


class Watch:
    """Tells whether a server may lose what it has committed since the watch began."""

    def __init__(self, database):
        self.server, self.began = database.server, database.server.doubts

    def is_in_doubt(self):
        return self.began % 2 == 1 or self.server.doubts != self.began


class Ledger:
    """The rows that are certain to hold a key at this moment. It finds a duplicate however briefly that lasts."""

    def __init__(self):
        self.lock, self.holders, self.excused, self.ids = threading.Lock(), {}, set(), itertools.count(1)

    def check_free(self, key):
        with self.lock:
            assert key not in self.holders, f"{key} was granted while row {self.holders[key]} held it"

    def take(self, row, key):
        with self.lock:
            self.holders[key] = row

    def give_up(self, row, key):
        with self.lock:
            if self.holders.get(key) == row:
                del self.holders[key]


class Claimant:
    """Signs up, changes logins and deletes accounts. It touches only the rows whose `owner` is its own number."""

    def __init__(self, site, name, number, ledger, seed, tally):
        self.number, self.ledger, self.dice, self.tally = number, ledger, random.Random(seed), tally
        self.source = Client(site.sources[name])
        self.stores = {store: Client(database) for store, database in site.stores.items()}
        self.homes = {f"login {n}": site.store.value("select outdex.store_for(%s, %s)", INDEX, f"login {n}")
                      for n in range(KEYS)}

    def claim(self, token, row, key):
        """Returns whether the key was granted, and whether the store is sure to keep the claim."""
        store = self.stores[self.homes[key]]
        watch = Watch(store.database)
        try:
            is_granted = token and store.attempt(lambda session: claim(session, INDEX, token, key))
        except psycopg2.errors.InsufficientPrivilege:
            return False, False  # While another role owns one of outdex's tables, an error is a correct answer.
        self.tally["claims granted" if is_granted else "claims refused"] += 1
        if watch.is_in_doubt():
            self.ledger.excused.add((row, key))
        elif is_granted:
            self.ledger.check_free(key)
        return is_granted, not watch.is_in_doubt()

    def write(self, session):
        watch = Watch(self.source.database)
        own = session.run("select id, login from accounts where owner = %s", self.number)
        row, old_key = self.dice.choice(own) if own and self.dice.random() < len(own) / 8 else (None, None)
        row, key = row or next(self.ledger.ids), self.dice.choice(list(self.homes))
        self.ledger.give_up(row, old_key)
        try:
            if old_key and self.dice.random() < 0.4:
                session.run("delete from accounts where id = %s", row)
                return
            token = session.value("""begin; insert into accounts values (%s, %s, %s)
                                     on conflict (id) do update set login = excluded.login returning outdex.token()""",
                                  row, key, self.number)
            is_granted, is_kept = self.claim(token, row, key)
            commits = is_granted and self.dice.random() < 0.9
            session.run("commit" if commits else "rollback")
            if commits and is_kept and not watch.is_in_doubt():
                self.ledger.take(row, key)
        finally:
            if watch.is_in_doubt():
                self.ledger.excused.add((row, old_key))

    def step(self):
        self.source.attempt(self.write)


class SignUps:
    def __init__(self, site, seed, tallies):
        self.site, self.ledger, self.tally = site, Ledger(), tallies["duplicates"]
        self.steps = [Claimant(site, name, number, self.ledger, f"{seed} {name} {number}", tallies[name, number]).step
                      for name in site.sources for number in range(2)]

    def judge(self):
        """Call it once the index has caught up. It then deletes the duplicates, so that each round starts clean."""
        holders = collections.defaultdict(list)
        for source in self.site.sources.values():
            for row, key in source.run("select id, login from accounts", role=ADMIN):
                holders[key].append(row)
        duplicates = {key: rows for key, rows in holders.items() if len(rows) > 1}
        for key, rows in duplicates.items():
            assert sum((row, key) not in self.ledger.excused for row in rows) <= 1, f"rows {rows} all hold {key}"
        await_duplicates(self.site, len(duplicates), INDEX)
        self.tally["excused duplicates"] += len(duplicates)
        if duplicates:
            for key, rows in duplicates.items():
                for row in rows:
                    self.ledger.give_up(row, key)
            for source in self.site.sources.values():
                source.run("delete from accounts where login = any (%s)", list(duplicates))
        self.ledger.excused.clear()
