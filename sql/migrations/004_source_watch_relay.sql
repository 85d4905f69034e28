-- What the relay last had to report, for `status`; see sql/routines/source/relay/health.sql.
create table outdex.relay_notes (
    table_id int primary key, -- 0 for the relay as a whole
    kind text not null check (kind in ('resumed', 'lock', 'broker', 'other')),
    explanation text,
    noted_at timestamptz not null default now()
);

-- A slot stays on the server where it was created. These let a new primary know of the slot on the former primary.
alter table outdex.slot
    add home text,        -- outdex.lineage() when the slot was last read
    add former_name name; -- of the slot that may be left there
