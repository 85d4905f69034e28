from typing import Any, NoReturn

from sqlalchemy import BigInteger, Column, Text, event, func, select, text
from sqlalchemy.orm import Session, declarative_base

Base = declarative_base()
# Index tables have metadata of their own, so neither create_all() nor Alembic makes them.
IndexTable = declarative_base()


class Customer(Base):
    __tablename__ = "customers"
    id = Column(BigInteger, primary_key=True)
    name = Column(Text, nullable=False)
    town = Column(Text, nullable=False)
    email = Column(Text)


class CustomerByTown(IndexTable):
    """The mapper needs a primary key, and the source row's identity serves as one."""

    __tablename__ = "customers_by_town"
    id = Column(BigInteger, primary_key=True)
    name = Column(Text)
    town = Column(Text)


@event.listens_for(IndexTable, "before_insert", propagate=True)
@event.listens_for(IndexTable, "before_update", propagate=True)
@event.listens_for(IndexTable, "before_delete", propagate=True)
def refuse_write(*_: Any) -> NoReturn:
    raise TypeError("outdex writes this table; change the Customer instead")


def move(session: Session, customer: Customer, town: str) -> str:
    """Commits, and returns a token that stands for the write."""
    customer.town = town
    session.add(customer)
    token = session.scalar(select(func.outdex.token()))
    session.commit()
    return token


def names_in(session: Session, town: str, token: str | None = None) -> list[str]:
    """With a token, the answer includes that write."""
    if token and not session.scalar(text("select outdex.wait('customers_by_town', :token, '30s')"), {"token": token}):
        raise TimeoutError("the index is behind")
    return list(session.scalars(select(CustomerByTown.name).filter_by(town=town).order_by(CustomerByTown.name)))
