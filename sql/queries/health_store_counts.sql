-- Dead letters: index -> SQLSTATE -> how many. The error's text stays in the store, since it may quote a row.
select coalesce(json_object_agg(index, causes), '{}') from (
    select index, json_object_agg(sqlstate, letters order by letters desc, sqlstate) as causes
    from (select index, sqlstate, count(*) as letters from outdex.dead_letters group by 1, 2) counted
    group by index) grouped
