-- The same on every shard.
create table customers (
    id bigint primary key,
    first_name text not null,
    last_name text not null,
    town text not null
);
