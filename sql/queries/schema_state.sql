-- What there is of the schema, from the catalogs alone. $1 is a table that only the role in question has.
select json_build_object(
    'has_installation', to_regclass('outdex.installation') is not null,
    'has_role_tables', to_regclass($1) is not null,
    'has_routines', to_regproc('outdex.record_installation') is not null,
    'can_check', to_regproc('outdex.damage') is not null,
    'has_restore', exists (select from pg_stat_activity
                           where datname = current_database() and application_name = 'pg_restore'))
