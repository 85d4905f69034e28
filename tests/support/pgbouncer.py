"""A throwaway PgBouncer in transaction mode."""

import shutil
import subprocess

from .ports import accepts, claim_port
from .postgres import OWNER, server_directory, unprivileged
from .waiting import until


class PgBouncer:
    """Round robin gives each transaction another server connection, which exposes any reliance on a session."""

    def __init__(self, server):
        self.directory, self.server_port, self.port = server_directory(), server.port, claim_port()
        (self.directory / "users").write_text(f'"{OWNER}" ""\n')
        (self.directory / "pgbouncer.ini").write_text("\n".join([
            "[databases]", f"* = host=127.0.0.1 port={server.port}",
            "[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir =",
            "auth_type = trust", "auth_file = users", "logfile = pgbouncer.log",
            "pool_mode = transaction", "default_pool_size = 4", "server_round_robin = 1", ""]))
        self.start()

    def start(self):
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        self.process = subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=self.directory, **unprivileged())
        until(lambda: accepts(self.port))

    def crash(self):
        self.process.kill()
        self.process.wait()

    def url(self, database):
        return database.url().replace(f":{self.server_port}/", f":{self.port}/")

    def close(self):
        self.crash()
        shutil.rmtree(self.directory, ignore_errors=True)
