-- Whose database this is, for each role that it plays. A copy inherits the row, and is told by how it differs from it.
create table outdex.lineages (
    part text primary key check (part in ('source', 'store')),
    prefix text not null,    -- kafka.prefix as it was applied; empty with no broker
    home text not null,      -- outdex.lineage() when this database last held the stream
    address text not null,   -- a hash of the host, port and name that it was reached by
    broker text,             -- the id of the Kafka cluster that a store's workers read from
    rival_since timestamptz, -- since when another database has been seen at work under this name
    is_copy boolean not null default false
);

-- Rises while a daemon is in the store's consumer group.
create sequence outdex.worker_pulse;
