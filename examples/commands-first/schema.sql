create table accounts (id int primary key, balance bigint not null default 0);
insert into accounts (id) select generate_series(1, 10);

-- A command is noted in the transaction that carries it out, so it is carried out once however often it comes.
-- Delete rows that are older than the topic's retention.
create table applied_commands (id uuid primary key, token text, applied_at timestamptz not null default now());
