create table orders (id bigint primary key, doc jsonb not null);

insert into orders values
    (1, '{"ship_to": {"postcode": "LS1 4AP"}, "items": [{"sku": "kettle"}, {"sku": "mug"}, {"sku": "mug"}]}'),
    (2, '{"ship_to": {"postcode": "YO1 7HH"}, "items": [{"sku": "mug"}]}'),
    (3, '{"collect_at": "Leeds", "items": []}');
