"""What the scenarios need of a system that keeps index tables, whichever it is."""

import abc
import dataclasses
import time

from support.postgres import ADMIN, Database

from . import meters
from .workload import Index, Write, uncommitted

PATIENCE_SECONDS = 900
IDLE_SECONDS = 3


@dataclasses.dataclass
class Setup:
    sources: list[Database]
    store: Database
    indexes: list[Index]


class Pipeline(abc.ABC):
    def __init__(self, setup: Setup) -> None:
        self.sources, self.store, self.indexes = setup.sources, setup.store, setup.indexes
        self.source = self.sources[0]
        self.seconds_to_prepare = 0.0

    @abc.abstractmethod
    def prepare(self) -> None:
        """Creates index tables and topics, and reads no source rows yet."""

    @abc.abstractmethod
    def start(self) -> None:
        """Returns when the rows that exist are indexed."""

    @abc.abstractmethod
    def catch_up(self) -> None:
        """Returns as soon as all that is committed can be queried."""

    @abc.abstractmethod
    def close(self) -> None:
        """Also works after a failure at any step."""

    @property
    @abc.abstractmethod
    def pid(self) -> int:
        """The process whose memory and CPU count."""

    def drain(self, write: Write, rows: int) -> float:
        """Rows a second, from the commit of a backlog until all of it can be queried."""
        with uncommitted(self.source, write, rows) as commit:
            self.source.server.admin("checkpoint")
            start = time.perf_counter()
            commit()
            self.catch_up()
            elapsed = time.perf_counter() - start
        self.check()
        return rows / elapsed

    def check(self) -> None:
        """The store is read first and once, so that a clock stopped too early shows as a difference."""
        with self.store.session(ADMIN) as session:
            found = [session.run(digest(f"select {', '.join(index.columns)} from {index.name}"))[0]
                     for index in self.indexes]
        for source in self.sources:
            with source.session() as session:
                wanted = [session.run(digest(index.definition))[0] for index in self.indexes]
            found = [(count - less, total - part) for (count, total), (less, part) in zip(found, wanted)]
        for index, (surplus, total) in zip(self.indexes, found):
            if surplus or total:
                raise AssertionError(f"{index.name} differs from its source; it has {surplus:+} entries")

    def vacuum(self) -> None:
        for database in (*self.sources, self.store):
            database.run("vacuum analyze", role=ADMIN)

    def idle_cpu(self, seconds: float = IDLE_SECONDS) -> dict[str, float]:
        """Polling moves work into the server, so the backends that serve the pipeline are measured too."""
        backends = self.store.server.admin("""select pid from pg_stat_activity where datname <> 'postgres'
                                              and backend_type in ('client backend', 'walsender')""")
        own, server = meters.cpu_percent(seconds, [self.pid], [pid for pid, in backends])
        return {"idle_cpu": own, "idle_server_cpu": server, "idle_total_cpu": own + server}


def digest(query: str) -> str:
    return f"select count(*), coalesce(sum(hashtextextended(entry::text, 0)), 0) from ({query}) entry"
