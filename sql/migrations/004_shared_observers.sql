-- The roles that outdex.grant_read() has equipped.
create table outdex.observers (role name primary key);
