create table customers (
    id bigint primary key,
    name text not null,
    town text,
    email text,
    balance numeric(10, 2) not null default 0
);

insert into customers values
    (1, 'Ada Okafor', 'Leeds', 'ada@example.com', 12.50),
    (2, 'Bo Lindqvist', 'Malmö', 'bo@example.com', 0),
    (3, 'Cy Whitaker', 'Leeds', 'cy@example.com', 80),
    (4, 'Di Moreau', null, 'di@example.com', 5);
