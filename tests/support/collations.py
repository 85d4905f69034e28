"""Not every build of PostgreSQL has ICU."""


def has_icu(server):
    return server.database("postgres").value("select exists (select from pg_collation where collname = 'en-x-icu')")


def fit_collations(server, sql):
    """Without ICU, the columns still get a collation other than their database's."""
    return sql if has_icu(server) else sql.replace('"en-x-icu"', '"POSIX"')
