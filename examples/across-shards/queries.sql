-- The whole key. _source and id say where each row is; `outdex get customers_by_town_and_name Boston Okafor --fetch`
-- also goes there for it.
select first_name, _source, id from customers_by_town_and_name
where town = 'Boston' and last_name = 'Okafor' order by first_name;
--> Ada | eu | 1
--> Ed | us | 2

-- The leading column, and a range of the next, in order over all shards.
select last_name, first_name from customers_by_town_and_name
where town = 'Boston' and last_name between 'A' and 'N' order by last_name;
--> Baker | Cy
--> Moreau | Di
