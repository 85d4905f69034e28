-- Each of an exported index's stores has a row. The first of them is its home, and only there are the later columns used.
create table outdex.exports (
    id int generated always as identity primary key,
    index text not null unique,
    target text not null,                -- its name under `exports`
    name text not null,                  -- of the table there
    owner text not null,                 -- the mark on its entities
    stores text[] not null,
    incarnation text,                    -- of this store, when its notes were last read
    epoch bigint not null default 1,     -- these three are the exporter's lease
    pid int,
    renewed_at timestamptz not null default '-infinity',
    serial bigint not null default 0,    -- counts the changes to its entities, and orders them
    address text,                        -- of the table, as the exporter last had it
    origin text,                         -- the cluster and the database that wrote to it
    is_open boolean not null default false,  -- a scan has shown that nothing in the table is another's
    is_built boolean not null default false, -- it has once had nothing left to send
    types jsonb not null default '{}',
    pass bigint not null default 0,      -- the serial at which the last pass over all entries began
    pass_place jsonb,                    -- null once that has ended
    has_passed boolean not null default false,
    pass_due bigint,                     -- when it was asked for; null if it is only the audit's
    pass_since timestamptz,
    again_due bigint,                    -- the same for one that must follow it
    again_since timestamptz,
    scan bigint not null default 0,      -- the same for scans of the table
    scan_kind text,                      -- see export_scans.sql; null once it has ended
    scan_cursor text,
    findings jsonb not null default '{}',
    last_findings jsonb not null default '{}',
    audited_at timestamptz not null default now(),
    unsent bigint not null default 0,    -- these two are counted now and then
    total bigint not null default 0,
    error text
) with (fillfactor = 10);

-- The rows whose entries have changed. One with no identity stands for all rows.
create table outdex.export_notes (
    export int,
    number bigint generated always as identity,
    copy int,
    source text,
    identity text[],
    noted_at timestamptz not null default now(),
    primary key (export, number)
) with (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- The ledger: what each entity should be, and how far that has been sent.
create table outdex.entities (
    export int,
    partition_key text collate "C",
    row_key text collate "C",
    store text,
    row_digest uuid,
    body jsonb,                               -- column -> text; null if its entry is gone
    pass bigint not null default 0,
    seen bigint not null default 0,           -- the serial at which it was last written, or met by a scan
    due bigint,                               -- the serial of its oldest change that is not sent
    due_since timestamptz,
    may_exist boolean not null default false,
    is_claimed boolean not null default false, -- a write is on its way, or was never answered
    doubted_since timestamptz,                -- such a write may yet land, so it is written again for a while
    rewrite_at timestamptz,
    error text,                               -- why the service cannot hold it
    parked_at timestamptz,                    -- null once its dead letter is discarded
    primary key (export, partition_key, row_key)
) with (fillfactor = 80);
create index entities_by_row on outdex.entities (export, row_digest);
create index entities_unsent on outdex.entities (export, partition_key, row_key) where due is not null;
create index entities_by_age on outdex.entities (export, due) where due is not null;
create index entities_in_doubt on outdex.entities (export, rewrite_at) where rewrite_at is not null;
create index entities_parked on outdex.entities (export) where parked_at is not null;
