-- Changes that the next stage does not hold yet. Hook 0 is a token's prompt; a null key means "everything".
create sequence outdex.outbox_seq cache 10000;
create table outdex.outbox (
    xid xid8 not null default pg_current_xact_id(),
    seq bigint not null default nextval('outdex.outbox_seq'),
    noted_at timestamptz not null default clock_timestamp(),
    hook int not null,
    key text collate "C",
    primary key (xid, seq)
) with (vacuum_truncate = off,  -- truncation would take a lock that stops the application's writes
        autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);

-- What `apply` declared.
create table outdex.tables (
    id int generated always as identity primary key,
    name text not null unique,
    spec jsonb not null
);

-- Hooks come in blocks: the table's own first, and then one for each watched table.
create sequence outdex.hook_block as int start 100 increment 100;

-- How each table is followed at present.
create table outdex.captures (
    id int primary key references outdex.tables on delete cascade,
    hook int not null default nextval('outdex.hook_block'),
    layout jsonb not null default '{}',
    facts text[] not null default '{}',
    log bigint not null,                   -- changes when the next stage has lost records
    sweep bigint not null default 0,       -- the first version of the last complete resync
    resync_from bigint default 0,          -- that of the running one; 0 if one is wanted, null if none
    resync_cursor text,
    resync_done bigint not null default 0,
    resynced_to bigint not null default 0, -- the version that the next stage held when a resync's place was last saved
    holding boolean not null default true, -- the resync stands in for missed changes
    pending text[] not null default '{}'   -- columns that older records lack
);

create table outdex.lease (
    single boolean primary key default true check (single),
    epoch bigint not null default 0,
    pid int,
    renewed_at timestamptz not null default '-infinity',
    attached_at timestamptz not null default now(),
    unissued int8multirange not null default '{}' -- versions that this history skipped while a store could not be asked
) with (fillfactor = 10);
insert into outdex.lease default values;

-- Sequences, because a row that changes this often would bloat under a held snapshot.
create sequence outdex.last_version minvalue 0;
create sequence outdex.acknowledged_version minvalue 0;
