from django.test import TransactionTestCase

from .accounts import EmailTaken, change_email, sign_up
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


class Accounts(TransactionTestCase):
    databases = {"default", "store"}

    def test_an_email_signs_up_once(self):
        sign_up("Ada", "Leeds", "ada@example.com")
        with self.assertRaises(EmailTaken):
            sign_up("Another Ada", "York", "ADA@example.com")
        self.assertEqual(Customer.objects.count(), 1)

    def test_an_email_changes_only_to_a_free_one(self):
        bo = sign_up("Bo", "Leeds", "bo@example.com")
        sign_up("Cy", "Leeds", "cy@example.com")
        with self.assertRaises(EmailTaken):
            change_email(bo, "cy@example.com")
        change_email(bo, "Bo@example.com")
        change_email(bo, "bo@example.org")
        self.assertEqual(Customer.objects.get(name="Bo").email, "bo@example.org")
