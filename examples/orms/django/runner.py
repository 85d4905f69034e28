"""Gives the test database its index table: a real one if WITH_DAEMON is set, and otherwise a view."""

import os
import pathlib
import subprocess
from typing import Any

from django.db import connection, connections
from django.test.runner import DiscoverRunner
from psycopg2.extensions import make_dsn

HERE = pathlib.Path(__file__).parent


class OutdexRunner(DiscoverRunner):
    daemon: subprocess.Popen | None = None

    def setup_databases(self, **options: Any) -> Any:
        databases = super().setup_databases(**options)
        if os.environ.get("WITH_DAEMON"):
            url = make_dsn(os.environ["SHOP_URL"], dbname=connection.settings_dict["NAME"])
            environment = os.environ | {"SHOP_URL": url}
            subprocess.run(["outdex", "apply"], cwd=HERE, env=environment, check=True)
            self.daemon = subprocess.Popen(["outdex", "run", "--listen", "none"], cwd=HERE, env=environment)
            subprocess.run(["outdex", "wait"], cwd=HERE, env=environment, check=True)
        else:
            with connection.cursor() as cursor:
                cursor.execute((HERE.parent / "without_daemon.sql").read_text())
        return databases

    def teardown_databases(self, databases: Any, **options: Any) -> None:
        if self.daemon:  # Its connections would keep the database from being dropped.
            self.daemon.terminate()
            self.daemon.wait()
        connections["store"].close()
        super().teardown_databases(databases, **options)
