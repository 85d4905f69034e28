from django.test import TransactionTestCase

from .lookups import move, names_in
from .models import Customer, CustomerByTown


class Lookups(TransactionTestCase):
    """A TestCase never commits, so a daemon would see none of its rows."""

    def test_a_customer_is_found_where_they_moved_to(self):
        ada = Customer.objects.create(name="Ada", town="Leeds")
        self.assertEqual(names_in("Bergen", move(ada, "Bergen")), ["Ada"])
        self.assertEqual(names_in("Leeds"), [])
        self.assertEqual(CustomerByTown.objects.get(town="Bergen").customer, ada)

    def test_an_entry_cannot_be_saved(self):
        self.assertEqual(names_in("York", move(Customer(name="Bo"), "York")), ["Bo"])
        self.assertEqual(CustomerByTown.objects.count(), 1)
        with self.assertRaises(TypeError):
            CustomerByTown.objects.get().save()
