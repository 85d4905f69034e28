"""The examples under examples/orms/ work with the real libraries, and their migrations leave outdex's tables alone."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.databases import new_role
from support.deployment import BINARY, ROOT, assert_sanitary
from support.indexes import assert_indexes

QUERY = {"customers_by_town": "select town, name, id from customers"}


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples/orms", tmp_path / "orms")


def python(folder, url, *arguments, **variables):
    environment = os.environ | {"SHOP_URL": url, "PATH": f"{BINARY.parent}:{os.environ['PATH']}", **variables}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, text=True, timeout=300,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert_sanitary(done.stdout)
    assert done.returncode == 0, done.stdout
    return done.stdout


def launch_example(site, folder, monkeypatch):
    site.stores, site.file = site.sources, folder / "outdex.yaml"
    monkeypatch.setenv("SHOP_URL", site.store.url())
    site.store.run("insert into customers (name, town) values ('Ada', 'Leeds')")
    site.command("apply")
    site.start()
    site.wait()


@pytest.mark.parametrize("with_daemon", ["", "1"], ids=["view", "daemon"])
def test_the_django_example_passes_its_tests(direct, examples, with_daemon):
    role = new_role(direct.postgres)
    direct.postgres.admin(f"alter role {role} createdb")
    said = python(examples / "django", direct.add_source("select").url(role), "manage.py", "test", "--no-input",
                  WITH_DAEMON=with_daemon)
    assert "Ran 4 tests" in said and ("started, with no broker" in said) == bool(with_daemon)


@pytest.mark.parametrize("with_daemon", ["", "1"], ids=["view", "daemon"])
def test_the_sqlalchemy_example_passes_its_tests(direct, examples, with_daemon):
    source = direct.add_source("select")
    assert "4 passed" in python(examples / "sqlalchemy", source.url(), "-m", "pytest", WITH_DAEMON=with_daemon)
    assert source.value("select relkind from pg_class where relname = 'customers_by_town'") == "vr"[bool(with_daemon)]


def test_django_migrations_leave_the_index_table_alone(direct, examples, monkeypatch):
    folder, url = examples / "django", direct.add_source("select").url()
    python(folder, url, "manage.py", "migrate")
    launch_example(direct, folder, monkeypatch)
    models = folder / "shop/models.py"
    models.write_text(models.read_text().replace("    town =", "    phone = models.TextField(null=True)\n    town =",
                                                 1))

    said = python(folder, url, "manage.py", "makemigrations")
    assert "phone" in said and "customerbytown" not in said.lower()
    python(folder, url, "manage.py", "migrate")
    direct.store.run("update customers set town = 'York', phone = '1'")
    assert_indexes(direct, QUERY)


@pytest.mark.slow
def test_alembic_generates_nothing_for_outdex_even_during_a_rebuild(direct, examples, monkeypatch):
    folder, url = examples / "sqlalchemy", direct.add_source("select").url()
    python(folder, url, "-m", "alembic", "upgrade", "head")
    launch_example(direct, folder, monkeypatch)
    direct.daemons[0].stop()
    direct.file.write_text(direct.file.read_text() + "    hash_partitions: 2\n")
    direct.command("apply")
    models = folder / "shop.py"
    models.write_text(models.read_text().replace("    town =", "    phone = Column(Text)\n    town =", 1))

    python(folder, url, "-m", "alembic", "revision", "--autogenerate", "--rev-id", "0002", "-m", "phone")
    revision = (folder / "migrations/versions/0002_phone.py").read_text()
    assert revision.count("    op.") == 1 and "op.add_column('customers'" in revision
    python(folder, url, "-m", "alembic", "upgrade", "head")
    direct.start()
    direct.store.run("update customers set town = 'York', phone = '1'")
    assert_indexes(direct, QUERY)
    python(folder, url, "-m", "alembic", "revision", "--autogenerate", "--rev-id", "0003", "-m", "nothing")
    assert "    op." not in (folder / "migrations/versions/0003_nothing.py").read_text()


def test_a_dump_without_the_schema_outdex_restores_as_the_manual_says(direct, examples, monkeypatch, deploy):
    source = direct.add_source("create table customers (id serial primary key, name text, town text, email text)")
    launch_example(direct, examples / "django", monkeypatch)
    server, dump, contents = source.server, f"{source.name}.dump", source.server.directory / f"{source.name}.list"
    server.program("pg_dump", "-Fc", "-N", "outdex", "-f", dump, source.url())
    lines = server.program("pg_restore", "-l", dump).splitlines(keepends=True)
    contents.write_text("".join(line for line in lines if not re.search(" TRIGGER .* outdex_", line)))
    with deploy() as copy:
        database = copy.add_source("select")
        server.program("pg_restore", "-L", contents, "--exit-on-error", "-d", database.url(), dump)
        launch_example(copy, examples / "django", monkeypatch)
        assert_indexes(copy, QUERY)
