-- Apply the same function to what is looked up. The closed account has no entry.
select id from accounts_by_login where login = lower('aDa@EXAMPLE.com');
--> 1

-- An index table cannot make a key unique, but it finds the clashes.
select count(*) from (select from accounts_by_login group by login having count(*) > 1) clash;
--> 0
