"""Sign-up and change of email, with the email unique across all shards."""

from django.db import connections, transaction

from .models import Customer


class EmailTaken(Exception):
    pass


def claim_email(customer: Customer) -> None:
    """Call it in the transaction that has saved the customer. The exception must roll that transaction back."""
    with connections[customer._state.db].cursor() as source:
        source.execute("select outdex.token(), lower(%s)", [customer.email])
        token, key = source.fetchone()
    # This connection is in autocommit mode, so the claim has committed before the customer does.
    with connections["store"].cursor() as store:
        store.execute("select outdex.claim('customers_by_email', %s, %s)", [token, key])
        if not store.fetchone()[0]:
            raise EmailTaken(customer.email)


def sign_up(name: str, town: str, email: str, shard: str = "default") -> Customer:
    with transaction.atomic(shard):
        customer = Customer.objects.using(shard).create(name=name, town=town, email=email)
        claim_email(customer)
    return customer


def change_email(customer: Customer, email: str) -> Customer:
    """Returns the changed customer."""
    shard = customer._state.db
    with transaction.atomic(shard):
        customer = Customer.objects.using(shard).select_for_update().get(pk=customer.pk)
        with connections[shard].cursor() as source:
            source.execute("select lower(%s) is distinct from lower(%s)", [customer.email, email])
            is_new_key = source.fetchone()[0]
        customer.email = email
        customer.save(update_fields=["email"])
        if is_new_key:  # Otherwise the customer's own entry would refuse the claim.
            claim_email(customer)
    return customer
