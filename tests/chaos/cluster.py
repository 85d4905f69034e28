"""The system under test: two shards, two stores, three daemons and perhaps brokers. Each server is behind a proxy."""

import collections
import contextlib
import functools
import itertools
import os
import pathlib
import signal
import threading

from support.azurite import Azurite
from support.deployment import Daemon, Deployment
from support.postgres import FOR_WAL, OWNER, PostgresWithClock
from support.proxy import Proxy, reroute
from support.table_proxy import TableProxy

from . import schema
from .brokers import Brokers

SOURCES, STORES = ("eu", "us"), ("north", "south")
DAEMONS = {False: {"first": (), "second": (), "third": ()},
           True: {"relay": ("--only", "relay"), "worker": ("--only", "worker"), "both": ()}}


class Server(PostgresWithClock):
    def __init__(self):
        super().__init__(shared_buffers="32MB", wal_keep_size="32MB", log_lock_waits="on", **FOR_WAL)
        self.outages = 0  # odd during one
        self.restores = 0
        self.doubts = 0  # odd between a backup and its restore
        self.is_just_restored = False  # since the last quiet point
        self.admin(f"create role heir role {OWNER}; create role stranger")

    @contextlib.contextmanager
    def outage(self):
        """An outage is the only acceptable reason for one of the application's connections to break."""
        self.outages += 1
        yield
        self.outages += 1

    @contextlib.contextmanager
    def frozen(self):
        postmaster = int((self.data / "postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)
        # A stopped postmaster reaps no child, so none of these ids can pass to another process.
        children = [int(pid) for pid in pathlib.Path(f"/proc/{postmaster}/task/{postmaster}/children")
                    .read_text().split()]
        try:
            for child in children:
                os.kill(child, signal.SIGSTOP)
            yield
        finally:
            for pid in [*children, postmaster]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)


class Cluster:
    def __init__(self, directory, broker_count, cleanup, has_wal=False, has_export=False):
        """`cleanup` is an ExitStack, which takes over all that is started."""
        def owned(thing):
            return cleanup.enter_context(contextlib.closing(thing))

        self.brokers = Brokers(broker_count, cleanup) if broker_count else None
        self.servers = {name: owned(Server()) for name in SOURCES + STORES}
        self.proxies = {name: owned(Proxy(server.port)) for name, server in self.servers.items()}
        if self.brokers:
            self.proxies |= {f"broker {node.id}": node.proxy for node in self.brokers.nodes}
        self.site = owned(Deployment(directory, None, self.brokers))
        self.has_wal, self.site.capture = has_wal, "wal" if has_wal else "trigger"
        self.azurite = owned(Azurite()) if has_export else None
        self.table_proxy = owned(TableProxy(self.azurite.port)) if has_export else None
        for name in SOURCES:
            self.site.add_source(schema.TABLES, name, self.servers[name])
        for name in STORES:
            self.site.add_store(name, self.servers[name])
        self.owned, self.staging_numbers = owned, itertools.count()
        self.locks = collections.defaultdict(threading.Lock)
        self.daemon_file = directory / "daemon.yaml"
        self.roles, self.daemons = DAEMONS[bool(broker_count)], {}

    @functools.cached_property
    def staging_server(self):
        return self.owned(Server())

    def write_file(self, is_widened):
        self.is_widened = is_widened
        indexes, settings = schema.indexes(is_widened), {}
        if self.azurite:
            settings["exports"] = self.azurite.section(self.table_proxy.port)
            for index, table in schema.EXPORTS.items():
                indexes[index]["export"] = {"to": "cloud", "table": table}
        # The audit would repair, and so hide, whatever the other mechanisms miss.
        self.site.write_file(indexes, tables=schema.TABLE_SETTINGS, audit="none",
                             kafka=self.brokers and self.brokers.file_section(), **settings)
        reroute(self.site.file, self.proxies.values())

    def launch(self):
        self.write_file(is_widened=False)
        self.site.command("apply")
        self.daemon_file.write_text(self.site.file.read_text())
        for name in self.roles:
            self.start_daemon(name)

    def start_daemon(self, name):
        with self.locks["list of daemons"]:
            log = self.site.directory / f"daemon-{len(self.site.daemons):04}-{name}.log"
            self.daemons[name] = Daemon(self.daemon_file, log, self.roles[name])
            self.site.daemons.append(self.daemons[name])

    def running_daemon(self, name):
        daemon = self.daemons[name]
        assert daemon.process.poll() is None, f"{daemon.log_file} exited {daemon.process.returncode} by itself"
        return daemon
