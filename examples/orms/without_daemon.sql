-- Stands in for outdex in a test database. A view is never behind, so there is nothing to wait for.
create view customers_by_town as select town, name, id from customers;

create schema outdex;
create function outdex.token() returns text language sql as $$ select 'no daemon' $$;
create function outdex.wait(text, text, interval) returns boolean language sql as $$ select true $$;

-- A claim comes on a connection of its own, so it sees the other customers, and not the one that is signing up.
create function outdex.claim(text, text, variadic key text[]) returns boolean language sql as $$
    select not exists (select from customers where lower(email) = key[1])
$$;
