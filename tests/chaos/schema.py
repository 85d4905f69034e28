"""The application's tables, its indexes, and what each index must hold. Negative ids belong to the token probe."""

TABLES = """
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
"""
CAST = "from roles join actors on actors.id = actor where film = films.id"
DERIVED = {"names": f"array(select name {CAST} order by name)", "stamp": f"(select max(stamp) {CAST})"}
TABLE_SETTINGS = {"films": {
    "derive": DERIVED,
    "watch": {"roles": "select changed.film", "actors": "select film from roles where actor = changed.id"}}}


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
    }


def queries(is_widened):
    return {
        "by_town": f"select town, stamp, email, {'last_name, ' * is_widened}id from customers",
        "by_tag": "select distinct unnest(tags) as tag, stamp, id from customers",
        "sparse": "select stamp, town, id from customers where town < 'town 4'",
        "by_actor": f"select distinct unnest({DERIVED['names']}) as name, title, {DERIVED['stamp']} as stamp, id "
                    "from films",
    }
