"""Taking a PostgreSQL server back to an earlier state, at the same address."""

import shutil

from .postgres import ADMIN


def back_up(server):
    """A physical backup, taken while the server runs. A server has one at a time."""
    shutil.rmtree(server.directory / "backup", ignore_errors=True)
    server.program("pg_basebackup", "--pgdata", server.directory / "backup", "--checkpoint=fast", "--no-sync",
                   "--no-manifest", "--wal-method=fetch", "--dbname", server.database("postgres").url(ADMIN))


def restore(server, new_timeline=False):
    """Without a new timeline, as from a disk snapshot, nothing in the server says that history was lost."""
    server.crash()
    shutil.rmtree(server.data)
    (server.directory / "backup").rename(server.data)
    if new_timeline:
        (server.data / "standby.signal").touch()
    server.start()
    if new_timeline:
        server.program("pg_ctl", "promote", "--pgdata", server.data)
