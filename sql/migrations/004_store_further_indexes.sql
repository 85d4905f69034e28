-- The entries of each index's `also_index`; see sql/routines/store/further_indexes.sql.
create table outdex.further_indexes (
    index text,
    digest text, -- of the SQL; it is in the names of the indexes that are made from it
    sql text not null,
    primary key (index, digest)
);
