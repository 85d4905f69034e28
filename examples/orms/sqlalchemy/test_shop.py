"""SHOP_URL names an empty database. It gets a real index table if WITH_DAEMON is set, and otherwise a view."""

import os
import pathlib
import subprocess

import pytest
from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from shop import Base, Customer, CustomerByTown, move, names_in

HERE = pathlib.Path(__file__).parent


@pytest.fixture(scope="session")
def engine():
    engine = create_engine(os.environ["SHOP_URL"])
    Base.metadata.create_all(engine)
    if not os.environ.get("WITH_DAEMON"):
        with engine.begin() as connection:
            connection.exec_driver_sql((HERE.parent / "without_daemon.sql").read_text())
        yield engine
        return
    subprocess.run(["outdex", "apply"], cwd=HERE, check=True)
    with subprocess.Popen(["outdex", "run", "--listen", "none"], cwd=HERE) as daemon:
        yield engine
        daemon.terminate()


@pytest.fixture
def session(engine):
    """The tests commit, or a daemon would see none of their rows. So they clean up by deleting them."""
    with Session(engine) as session:
        yield session
        session.rollback()
        session.execute(Customer.__table__.delete())
        session.commit()


def test_a_customer_is_found_where_they_moved_to(session):
    ada = Customer(name="Ada")
    assert names_in(session, "Leeds", move(session, ada, "Leeds")) == ["Ada"]
    assert names_in(session, "Bergen", move(session, ada, "Bergen")) == ["Ada"]
    assert names_in(session, "Leeds") == []


def test_an_entry_cannot_be_saved(session):
    assert names_in(session, "York", move(session, Customer(name="Bo"), "York")) == ["Bo"]
    session.scalars(select(CustomerByTown)).one().name = "Cy"
    with pytest.raises(TypeError):
        session.flush()
