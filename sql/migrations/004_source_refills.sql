-- The refill queue: every request to publish a set of rows again. sql/routines/source/refill/queue.sql has the rules.
create sequence outdex.refill_numbers;
create table outdex.refills (
    number bigint primary key default nextval('outdex.refill_numbers'),
    table_id int not null references outdex.tables on delete cascade,
    kind text not null check (kind in (
        'table',     -- every row: a full refill
        'partition', -- the rows of one partition
        'tenant',    -- the rows of one tenant
        'keys',      -- the rows whose keys are in outdex.refill_keys
        'vanished',  -- deletes for the rows that a partition or a tenant has lost, which only the stores can name
        'topic')),   -- deletes for the keys in the table's topic that name no row
    cause text not null,
    marks_wait boolean not null, -- it makes up for changes that capture missed, so marks cannot cover those yet
    replaces bigint,             -- the lowest number of the cancelled refills whose work it has taken over

    -- What to read. Each column is for the kinds that its comment names.
    new_columns text[] not null default '{}',          -- table: the columns that older records lack
    relation oid,                                      -- partition
    tenant text,                                       -- tenant, vanished, keys: the tenant's schema, or null
    bounds text not null default 'true',               -- partition, vanished: a condition that all the rows meet
    store_bounds text not null default 'true',         -- vanished: the same, or `true` if a store would misread it
    lacking_columns text[] not null default '{}',      -- tenant, vanished: columns that the tenant's records may lack
    is_for_stores_only boolean not null default false, -- vanished: the topic is known to hold none of the rows
    below_version bigint not null default 0,           -- topic: later messages need not be read

    -- A refill that waits for a burst of changes to end has the time of the first, and the time at which it may begin.
    burst_began timestamptz,
    not_before timestamptz,

    -- How far it has got.
    first_version bigint, -- below the versions of all its records; null until it has begun
    cursor text,          -- where it goes on, in a form that depends on the kind
    rows_done bigint not null default 0
);
create index refills_by_table on outdex.refills (table_id, kind, number);

-- The keys of a refill, in pages that are numbered from 0. A refill of the kind `keys` has 1,000 to a page.
create table outdex.refill_keys (
    refill bigint references outdex.refills on delete cascade deferrable initially deferred,
    page int,
    keys text[] not null,
    primary key (refill, page)
);

-- The work that an earlier release left unfinished moves into the queue, and goes on from where it was.
insert into outdex.refills (table_id, kind, cause, marks_wait, new_columns, first_version, cursor, rows_done)
select id, 'table', 'it was unfinished at an upgrade', holding, pending, nullif(resync_from, 0), resync_cursor,
       case when resync_from > 0 then resync_done else 0 end
from outdex.captures where resync_from is not null;

insert into outdex.refills (table_id, kind, cause, marks_wait)
select id, 'table', 'it was unfinished at an upgrade', true from outdex.captures where resyncs_again;

with old as materialized (
    select nextval('outdex.refill_numbers') as refill, * from (select * from outdex.rereads order by number) r
), queued as (
    insert into outdex.refills (number, table_id, kind, cause, marks_wait, relation, tenant, bounds, store_bounds,
                                lacking_columns, cursor)
    select refill, id,
           case when relation is null then 'vanished' when keys is not null then 'keys'
                when tenant is not null then 'tenant' else 'partition' end,
           'it was unfinished at an upgrade', true, case when tenant is null then relation end, tenant, bounds,
           case when is_portable then bounds else 'true' end, coalesce(lacks, '{}'),
           case when keys is null then cursor end
    from old
)
insert into outdex.refill_keys
select refill, (place - 1) / 1000, array_agg(key) from old, unnest(keys) with ordinality k (key, place) group by 1, 2;

set constraints all immediate;

-- The changes whose rows were in outdex.touched are still in the outbox.
drop table outdex.rereads, outdex.touched cascade;
