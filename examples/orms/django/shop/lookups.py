from django.db import connection, transaction

from .models import Customer, CustomerByTown


def move(customer: Customer, town: str) -> str:
    """Returns a token that stands for the write."""
    with transaction.atomic(), connection.cursor() as cursor:
        customer.town = town
        customer.save()
        cursor.execute("select outdex.token()")
        return cursor.fetchone()[0]


def names_in(town: str, token: str | None = None) -> list[str]:
    """With a token, the answer includes that write. It must have committed, so call this outside `atomic`."""
    if token:
        with connection.cursor() as cursor:
            cursor.execute("select outdex.wait('customers_by_town', %s, '30s')", [token])
            if not cursor.fetchone()[0]:
                raise TimeoutError("the index is behind")
    return list(CustomerByTown.objects.filter(town=town).order_by("name").values_list("name", flat=True))
