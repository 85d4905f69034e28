-- What the schema held when `apply` last changed it, so that a loss can be noticed.
create table outdex.inventory (
    single boolean primary key default true check (single),
    objects text[] not null,
    home oid not null, -- this table's id, which a restore from a dump changes
    altered text       -- a table whose rows another's hand has removed or changed
);
