"""The application's tables, its indexes, and what each index must hold. Negative ids belong to the token probe."""

from support.tenants import BY_EMAIL, BY_EMAIL_QUERY, tenants

TABLES = tenants(3) + """
    create table customers (id int primary key, town text, tags text[], stamp bigint default 0,
                            email text default md5(random()::text), spare text default 'spare',
                            last_name text default 'name') partition by range (id);
    create table probed partition of customers for values from (minvalue) to (0);
    create table low partition of customers for values from (0) to (200);
    create table high partition of customers for values from (200) to (maxvalue);
    insert into customers (id, town, tags) select n, 'town ' || n % 9, array['a', 'b'] from generate_series(1, 1500) n;

    create table films (id int primary key, title text);
    create table actors (id int primary key, name text, stamp bigint default 0);
    create table roles (film int, actor int, primary key (film, actor));
    create index on roles (actor);
    insert into films select n, 'film ' || n from generate_series(-8, 100) n;
    insert into actors select n, 'actor ' || n from generate_series(-1, 30) n;
    insert into roles select id, case when id < 0 then -1 else id % 30 end from films;

    create table accounts (id int primary key, login text, owner int);
    create table loads (id int primary key, town text);

    -- These are written only by faults, so they rest in between.
    create table ledger (day int, id int, v int, primary key (day, id)) partition by list (day);
    create table day_1 partition of ledger for values in (1);
    create table day_2 partition of ledger for values in (2) partition by hash (id);
    create table day_2_even partition of day_2 for values with (modulus 2, remainder 0);
    create table day_2_odd partition of day_2 for values with (modulus 2, remainder 1);
    create table other_days partition of ledger default;
    insert into ledger select n % 4, n, 0 from generate_series(1, 400) n;
    create table notes (day int default 0, id int primary key, v int);
    create table sleeper (like notes including all);
"""
QUIET_INDEXES = {"ledger": "south", "notes": "north", "sleeper": "south"}  # table -> store
EXPORTS = {"by_tag": "ByTag", "by_email": "ByEmail"}  # index -> its table in Azurite
CAST = "from roles join actors on actors.id = actor where film = films.id"
DERIVED = {"names": f"array(select name {CAST} order by name)", "stamp": f"(select max(stamp) {CAST})"}
TABLE_SETTINGS = {"films": {"derive": DERIVED}}


def indexes(is_widened):
    """Widening by_town publishes one more column."""
    return {
        "by_town": {"table": "customers", "key": ["town"], "stores": ["north"],
                    "include": ["stamp", "email", *["last_name"] * is_widened]},
        "by_tag": {"table": "customers", "compute": {"tag": "unnest(tags)"}, "key": ["tag"], "include": ["stamp"],
                   "stores": ["north", "south"]},
        "sparse": {"table": "customers", "key": ["stamp desc"], "include": ["town"], "where": "town < 'town 4'",
                   "hash_partitions": 3, "stores": ["south"]},
        "by_actor": {"table": "films", "compute": {"name": "unnest(names)"}, "key": ["name"],
                     "include": ["title", "stamp"], "stores": ["north"]},
        "by_email": BY_EMAIL["by_email"] | {"stores": ["south"]},
        "loads_by_town": {"table": "loads", "key": ["town"], "stores": ["north"]},
        "by_login": {"table": "accounts", "key": ["login"], "unique": True, "stores": ["north", "south"]},
    } | {f"{table}_by_v": {"table": table, "key": ["v"], "include": ["day"], "stores": [store]}
         for table, store in QUIET_INDEXES.items()}


def queries(is_widened):
    return {
        "by_town": f"select town, stamp, email, {'last_name, ' * is_widened}id from customers",
        "by_tag": "select distinct unnest(tags) as tag, stamp, id from customers",
        "sparse": "select stamp, town, id from customers where town < 'town 4'",
        "by_actor": f"select distinct unnest({DERIVED['names']}) as name, title, {DERIVED['stamp']} as stamp, id "
                    "from films",
        "by_login": "select login, id from accounts",
        "loads_by_town": "select town, id from loads",
    } | BY_EMAIL_QUERY | {f"{table}_by_v": f"select v, day, id from {table}" for table in QUIET_INDEXES}
