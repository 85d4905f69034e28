-- Normalized. The index may lag, so the second lookup repeats the condition.
select c.name, c.balance
from customer_ids_by_town i join customers c using (id)
where i.town = 'Leeds' and c.town = 'Leeds' order by c.name;
--> Ada Okafor | 12.50
--> Cy Whitaker | 80.00

-- Partly denormalized.
select name, email from customer_names_by_town where town = 'Leeds' order by name;
--> Ada Okafor | ada@example.com
--> Cy Whitaker | cy@example.com

-- A full copy.
select sum(balance) from customers_by_town where town = 'Leeds';
--> 92.50

-- NULL keys are indexed too.
select name from customers_by_town where town is null;
--> Di Moreau
