"""Both kinds of installation, each made from a clone that is then deleted."""

import contextlib
import os
import pathlib
import tempfile

import pytest

from shell import ROOT, run


@contextlib.contextmanager
def clone():
    with tempfile.TemporaryDirectory() as folder:
        run("git", "clone", "--depth=1", ROOT.as_uri(), folder)
        yield pathlib.Path(folder)


@pytest.fixture(scope="session")
def public():
    """A folder that an ordinary user can read, unlike pytest's own."""
    with tempfile.TemporaryDirectory(prefix="outdex-packaging-") as folder:
        os.chmod(folder, 0o755)
        yield pathlib.Path(folder)


@pytest.fixture(scope="session")
def prefix(public):
    with clone() as checkout:
        run("meson", "setup", "--prefix", public / "prefix", "build", cwd=checkout)
        run("meson", "install", "-C", "build", cwd=checkout)
    return public / "prefix"


@pytest.fixture(scope="session")
def outdex(prefix):
    return prefix / "bin/outdex"


@pytest.fixture(scope="session")
def deb(public):
    with clone() as checkout:
        run(checkout / "deploy/build-deb.sh", public)
    package, = public.glob("outdex_*.deb")
    return package


@pytest.fixture(scope="session")
def deb_root(deb, public):
    """The package is unpacked, not installed, to leave this machine as it was."""
    run("dpkg-deb", "--extract", deb, public / "deb")
    return public / "deb"
