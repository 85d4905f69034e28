from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel("Customer", options={"db_table": "customers"}, fields=[
            ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ("name", models.TextField()),
            ("town", models.TextField()),
            ("email", models.TextField(null=True))]),
        # This makes no table, since the model is not managed.
        migrations.CreateModel("CustomerByTown", options={"db_table": "customers_by_town", "managed": False}, fields=[
            ("name", models.TextField()),
            ("town", models.TextField())]),
    ]
