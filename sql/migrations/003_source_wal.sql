-- There is a row for as long as the relay must read the replication slot.
create table outdex.slot (
    single boolean primary key default true check (single),
    is_wanted boolean not null default true, -- false while `apply` goes back to triggers
    confirmed pg_lsn not null default '0/0'  -- a slot that is past this has skipped changes
) with (fillfactor = 10);

-- What a trigger is to the outbox: it says how a decoded row of a table, or of its partitions, becomes a change.
create table outdex.routes (
    number bigint generated always as identity primary key,
    id int not null references outdex.tables on delete cascade,
    relation oid not null,
    hook int not null,
    home text not null,     -- the schema that begins a tenant's keys, or empty
    noted text[] not null,
    compared text[] not null,
    since pg_lsn not null,  -- older rows were another route's, a trigger's or a resync's
    unique (relation, hook, home, noted)
);

-- Decoded changes that the relay has no room for, or that a table which is held up would keep in the slot.
create table outdex.spool (
    number bigint generated always as identity primary key,
    hook int not null,
    xid xid8,               -- null if every snapshot sees them
    noted_at bigint not null,
    changes int not null,
    keys text[]             -- null means "everything"
);

-- Setting it has the server flush its WAL, which only then can be decoded.
create sequence outdex.wal_nudge;
