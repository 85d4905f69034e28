"""Holding outdex at a known point: while the gate is closed, a statement that meets the town 'held' waits there."""

import contextlib

GATE = """
    create function public.gate(town text) returns int language plpgsql set lock_timeout = 0 as $$
    begin
        if town = 'held' then
            perform pg_advisory_xact_lock_shared(1);
        end if;
        return 0;
    end $$;"""


def gated_reads(**derived):
    """Table settings under which the relay's read of each row passes the gate."""
    derived["gate"] = "public.gate(town)"
    return {"derive": derived, "carry": list(derived)}


@contextlib.contextmanager
def closed_gate(database):
    with database.session() as keeper:
        keeper.run("select pg_advisory_lock(1)")
        yield
