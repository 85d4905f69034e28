from typing import Any, NoReturn

from django.db import models


class Customer(models.Model):
    name = models.TextField()
    town = models.TextField()
    email = models.TextField(null=True)

    class Meta:
        db_table = "customers"


class CustomerByTown(models.Model):
    """An entry of the index table. Django needs a primary key, and the source row's identity serves as one."""

    customer = models.OneToOneField(Customer, models.DO_NOTHING, primary_key=True, db_column="id", db_constraint=False)
    name = models.TextField()
    town = models.TextField()

    class Meta:
        managed = False  # Migrations and the tests' cleanup leave the table alone.
        db_table = "customers_by_town"

    def save(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("outdex writes this table; change the Customer instead")

    delete = save
