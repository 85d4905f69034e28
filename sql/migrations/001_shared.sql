create schema if not exists outdex;

-- One row for the shared routines, and one for each role that this database plays.
create table outdex.installation (
    part text primary key check (part in ('shared', 'source', 'store')),
    name text not null,
    version int not null,
    routines text not null,
    schemas text[] not null default '{}',  -- where the file's unqualified names are looked up
    search_path text not null default 'pg_catalog',
    generation bigint not null default 0   -- changes when running daemons must look again
);

-- The roles that outdex.grant_run() has equipped.
create table outdex.runners (role name primary key);
