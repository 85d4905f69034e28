-- A token, taken apart; see sql/routines/shared/token_parts.sql. Each part that the token lacks is null.
create type outdex.token_parts as (
    source text,
    writer xid8,
    moment bigint,
    issuer text,   -- the digest of the lineage
    written text[] -- the digests of the tenants
);
