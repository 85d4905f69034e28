"""outdex with its default settings, through Kafka or with no broker."""

import pathlib
import subprocess
import time

from support.deployment import Deployment
from support.kafka import Kafka
from support.releases import RELEASES, released_binary

from .pipeline import PATIENCE_SECONDS, Pipeline, Setup
from .workload import Index


def last_release() -> pathlib.Path:
    return released_binary(list(RELEASES)[-1])


def declaration(index: Index) -> dict[str, object]:
    settings: dict[str, object] = {"table": index.table, "key": [index.key]}
    if index.include:
        settings["include"] = list(index.include)
    if index.is_unique:
        settings["unique"] = True
    if index.key_expression and not index.is_derived:
        settings["compute"] = {index.key: index.key_expression}
    return settings


def table_settings(indexes: list[Index]) -> dict[str, object]:
    return {index.table: {"derive": {index.key: index.key_expression}, "watch": dict(index.watch)}
            for index in indexes if index.is_derived}


class Outdex(Pipeline):
    def __init__(self, setup: Setup, directory: pathlib.Path, kafka: Kafka | None, binary: pathlib.Path,
                 capture: str, port: int | None) -> None:
        """With a `port`, outdex reaches PostgreSQL through that. The benchmark's own sessions never do."""
        super().__init__(setup)
        self.port = port or self.store.server.port
        self.deployment = Deployment(directory, self.store.server, kafka)
        self.deployment.binary, self.deployment.capture = binary, capture
        self.deployment.sources = {f"shard{number}": source for number, source in enumerate(self.sources)}
        self.deployment.stores = {"main": self.store}
        self.writers, self.reader = [source.session() for source in self.sources], self.store.session()

    def prepare(self) -> None:
        self.write_file()
        self.deployment.command("apply")

    def write_file(self, **settings: object) -> None:
        file = self.deployment.file
        self.deployment.write_file({index.name: declaration(index) for index in self.indexes},
                                   tables=table_settings(self.indexes), **settings)
        file.write_text(file.read_text().replace(f"127.0.0.1:{self.store.server.port}", f"127.0.0.1:{self.port}"))

    def start(self) -> None:
        self.deployment.start()
        self.deployment.wait(seconds=PATIENCE_SECONDS)

    def restart(self, **settings: object) -> None:
        self.deployment.daemons[-1].stop()
        self.write_file(**settings)
        self.start()

    def catch_up(self) -> None:
        for token in [writer.value("select outdex.token()") for writer in self.writers]:
            for index in self.indexes:
                if not self.reader.value("select outdex.wait(%s, %s, %s)", index.name, token, f"{PATIENCE_SECONDS}s"):
                    raise TimeoutError(f"{index.name} is behind:\n{self.deployment.daemons[-1].log[-2000:]}")

    def close(self) -> None:
        for session in (*self.writers, self.reader):
            session.close()
        self.deployment.close()

    @property
    def pid(self) -> int:
        return self.deployment.daemons[-1].process.pid

    def records_published(self) -> float:
        return self.deployment.daemons[-1].metric("outdex_records_published_total") or 0

    def measure_command(self, *arguments: str) -> tuple[float, float]:
        """Returns seconds and peak MiB. It runs under GNU time, since our own child would inherit Python's peak."""
        start = time.perf_counter()
        done = subprocess.run(["/usr/bin/time", "--format=%M", self.deployment.binary, *arguments,
                               "-c", self.deployment.file],
                              capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        elapsed = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(f"outdex {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return elapsed, int(done.stderr.split()[-1]) / 1024
