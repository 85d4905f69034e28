"""The tables, indexes and writes that the scenarios share. All data is a function of the row's id."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from support.postgres import Database

ROWS_IN_A_TOWN = 20
BACKLOG_TRANSACTIONS = 20

# Gives the SQL that writes the rows with ids from the first argument to the second.
Write = Callable[[int, int], str]


@dataclasses.dataclass(frozen=True)
class Index:
    name: str
    table: str
    key: str
    include: tuple[str, ...] = ()
    identity: str = "id"
    key_expression: str | None = None
    is_derived: bool = False  # the key's expression is under `derive`, and not under `compute`
    watch: tuple[tuple[str, str], ...] = ()
    is_unique: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.key, *self.include, self.identity)

    @property
    def definition(self) -> str:
        """The query on a source that the index table must equal."""
        rest = ", ".join(self.columns[1:])
        if self.key_expression:
            return f"select distinct {self.key_expression} as {self.key}, {rest} from {self.table}"
        return f"select {self.key}, {rest} from {self.table}"


@dataclasses.dataclass(frozen=True)
class Customers:
    """A table whose towns are scattered, so that the key's order has nothing to do with the identity's."""

    rows: int
    table: str = "customers"

    @property
    def towns(self) -> int:
        return max(1, self.rows // ROWS_IN_A_TOWN)

    @property
    def schema(self) -> str:
        return f"""create table {self.table} (id bigint primary key, town text, name text, email text, phone text,
                                              postcode text, balance integer, notes text);"""

    @property
    def filled(self) -> str:
        return self.schema + self.insert(1, self.rows)

    @property
    def by_town(self) -> Index:
        return Index(f"{self.table}_by_town", self.table, "town", ("email",))

    def town(self, seed: int) -> str:
        return f"'Town ' || {scatter('id', seed, self.towns)}"

    def insert(self, first: int, last: int) -> str:
        return f"""insert into {self.table}
                   select id, {self.town(0)}, 'Name ' || {scatter('id', -1, 10**6)},
                          'user' || {scatter('id', -2, 10**9)} || '@example.com', '+' || {scatter('id', -3, 10**11)},
                          'P' || {scatter('id', -4, 10**5)}, id % 1000, repeat(md5(id::text), 3)
                   from generate_series({first}::bigint, {last}) id;"""

    def move(self, seed: int) -> Write:
        return self.update(f"town = {self.town(seed)}")

    def update(self, assignment: str) -> Write:
        return lambda first, last: f"update {self.table} set {assignment} where id between {first} and {last};"


def scatter(number: str, seed: int, values: int) -> str:
    return f"abs(hashint8extended({number}, {seed}) % {values})"


def ranges(rows: int, parts: int) -> list[tuple[int, int]]:
    return [(rows * part // parts + 1, rows * (part + 1) // parts) for part in range(parts)]


@contextlib.contextmanager
def uncommitted(source: Database, write: Write, rows: int) -> Iterator[Callable[[], None]]:
    """Writes a backlog in open transactions, and yields the function that commits them.

    A running, warm pipeline thus meets the whole backlog at once, and no start-up falls into its time.
    """
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(source.session()) for _ in range(BACKLOG_TRANSACTIONS)]
        with ThreadPoolExecutor(2) as writers:
            list(writers.map(lambda session, ids: session.run("begin; " + write(*ids)),
                             sessions, ranges(rows, BACKLOG_TRANSACTIONS)))

        def commit() -> None:
            for session in sessions:
                session.run("commit")

        yield commit
