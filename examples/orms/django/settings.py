import os

from psycopg2.extensions import parse_dsn

options = parse_dsn(os.environ["SHOP_URL"])
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}}
# Claims need a connection of their own. In this example, the store is the same database.
DATABASES["store"] = DATABASES["default"] | {"TEST": {"MIRROR": "default"}}
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TEST_RUNNER = "runner.OutdexRunner"
SECRET_KEY = "only an example"
