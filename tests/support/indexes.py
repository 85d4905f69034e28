"""Judging index tables against their sources, and reading what a store says of them."""

from .postgres import ADMIN
from .waiting import until


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def output_columns(database, query):
    with database.session(ADMIN) as session, session.connection.cursor() as cursor:
        cursor.execute(f"select * from ({query}) entry limit 0")
        return [column.name for column in cursor.description]


def differences(site, queries):
    """index -> how it differs just now from its query, which names its output as the index names its columns."""
    source = next(iter(site.sources.values()))
    found = {}
    for index, query in queries.items():
        missing, extra = site.drift(index, ", ".join(map(quoted, output_columns(source, query))), query)
        if missing or extra:
            found[index] = f"{len(missing)} missing {missing[:3]!r:.500}, {len(extra)} extra {extra[:3]!r:.500}"
    return found


def assert_indexes(site, queries):
    """`queries` is index -> defining query. After `outdex wait` there is one look, and no second chance."""
    site.wait(*queries, seconds=60)
    found = differences(site, queries)
    assert not found, "\n".join(f"{index}: {difference}" for index, difference in found.items())


def index_field(site, index, column):
    return site.store.value(f"select {column} from outdex.indexes where name = %s", index)


def assert_invalid(site, index, cause):
    """The index must not pass for current, and must name the cause."""
    refusal = site.command("wait", index, "--timeout", "60s", expect=1)
    assert cause in refusal.stderr
    assert index_field(site, index, "state") == "invalid"
    assert cause in index_field(site, index, "problem")


def entry_count(site, index):
    return sum(store.value(f"select count(*) from {index}") for store in site.stores.values())


def await_entry(site, index, condition):
    """For when `outdex wait` cannot return, as during a backfill or an outage elsewhere."""
    until(lambda: site.store.value(f"select exists (select from {index} where {condition})"))


def parked(site, column="error"):
    """(index, the row's id) -> a column of its dead letter."""
    letters = [row for store in site.stores.values()
               for row in store.run(f"select index, identity->>'id', {column} from outdex.dead_letters")]
    return {(index, identity and int(identity)): value for index, identity, value in letters}
