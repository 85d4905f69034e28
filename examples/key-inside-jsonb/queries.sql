select id from orders_by_postcode where postcode = 'LS1 4AP';
--> 1

-- Order 1 has two mugs, and one entry for them.
select id from orders_by_sku where sku = 'mug' order by id;
--> 1
--> 2
