"""Tables change their owner."""

import contextlib

from support.postgres import ADMIN, OWNER

from ..application import Client
from .kinds import kind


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
    table = fault.dice.choice(["outdex.outbox", "outdex.tables", "outdex.leases"])
    change_table_owner(cluster.site.sources[fault.target], fault, table, fault.dice.choice(["heir", "stranger"]))


@kind("stores", 1, "{}", "file")
def give_away_store_table(cluster, fault):
    table = fault.dice.choice(["outdex.progress", "outdex.tombstones", "outdex.dead_letter_records"])
    change_table_owner(cluster.site.stores[fault.target], fault, table, fault.dice.choice(["heir", "stranger"]))


@kind("sources", 1, "tables of {}", "tenants of {}", "file")
def give_away_everything(cluster, fault):
    """Writers lock their tables before the outbox. The operator must too, or a writer is always in its way."""
    lock = "lock table customers, films, actors, roles, accounts, loads"
    change_owner(cluster.site.sources[fault.target], fault,
                 f"{lock}; reassign owned by {OWNER} to heir", f"{lock}; reassign owned by heir to {OWNER}")
