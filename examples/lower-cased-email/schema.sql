create table accounts (
    id bigint primary key,
    email text not null,
    password_hash text not null,
    closed_at timestamptz
);

insert into accounts values
    (1, 'Ada@Example.com', 'hash 1', null),
    (2, 'bo@example.com', 'hash 2', null),
    (3, 'ADA@example.com', 'hash 3', '2024-05-01');
