"""SHOP_URL names an empty database. It gets a real index table if WITH_DAEMON is set, and otherwise a view."""

import os
import pathlib
import subprocess

import pytest
from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from accounts import EmailTaken, change_email, sign_up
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
        subprocess.run(["outdex", "wait"], cwd=HERE, check=True)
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


def test_an_email_signs_up_once(session, engine):
    """In this example, the store is the same database."""
    sign_up(session, engine, "Ada", "Leeds", "ada@example.com")
    with pytest.raises(EmailTaken):
        sign_up(session, engine, "Another Ada", "York", "ADA@example.com")
    assert session.scalars(select(Customer.name)).all() == ["Ada"]


def test_an_email_changes_only_to_a_free_one(session, engine):
    bo = sign_up(session, engine, "Bo", "Leeds", "bo@example.com")
    sign_up(session, engine, "Cy", "Leeds", "cy@example.com")
    with pytest.raises(EmailTaken):
        change_email(session, engine, bo, "cy@example.com")
    change_email(session, engine, bo, "Bo@example.com")
    change_email(session, engine, bo, "bo@example.org")
    assert session.scalar(select(Customer.email).filter_by(name="Bo")) == "bo@example.org"
