"""Sign-up and change of email, with the email unique across all shards."""

from sqlalchemy import func, select
from sqlalchemy.engine import Engine
from sqlalchemy.orm import Session

from shop import Customer


class EmailTaken(Exception):
    pass


def commit_with_claim(session: Session, store: Engine, email: str) -> None:
    """Commits the session if the email is free, and otherwise rolls it back."""
    try:
        session.flush()
        token, key = session.execute(select(func.outdex.token(), func.lower(email))).one()
        with store.begin() as connection:  # The claim must commit before the customer does.
            is_granted = connection.scalar(select(func.outdex.claim("customers_by_email", token, key)))
        if not is_granted:
            raise EmailTaken(email)
    except Exception:
        session.rollback()
        raise
    session.commit()


def sign_up(session: Session, store: Engine, name: str, town: str, email: str) -> Customer:
    customer = Customer(name=name, town=town, email=email)
    session.add(customer)
    commit_with_claim(session, store, email)
    return customer


def change_email(session: Session, store: Engine, customer: Customer, email: str) -> None:
    is_new_key = session.scalar(select(func.lower(Customer.email).is_distinct_from(func.lower(email)))
                                .where(Customer.id == customer.id).with_for_update())
    customer.email = email
    if is_new_key:
        commit_with_claim(session, store, email)
    else:  # The customer's own entry would refuse the claim.
        session.commit()
