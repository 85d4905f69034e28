"""Each folder under examples/ works as it stands, and its queries return what they say."""

import re

import pytest
import yaml

from support.deployment import ROOT
from support.indexes import assert_indexes

EXAMPLES = ROOT / "examples"

# folder -> (a change to the source, index -> its defining query)
CHECKS = {
    "three-shapes": ("update customers set town = 'York', balance = 1 where id = 1", {
        "customer_ids_by_town": "select town, id from customers",
        "customer_names_by_town": "select town, name, email, id from customers",
        "customers_by_town": "select * from customers"}),
    "across-shards": ("update customers set town = 'York' where id = 1", {
        "customers_by_town_and_name": "select * from customers"}),
    "films-by-actor": ("update actor set name = 'Archie' where actor_id = 1; delete from actor where actor_id = 4", {
        "films_by_actor": """
            select actor_id, year, title, film_id, (select array_agg(name order by name) from film_actor
                   join actor using (actor_id) where film_id = film.film_id) as cast_names
            from film join film_actor using (film_id)"""}),
    "lower-cased-email": ("update accounts set closed_at = case when closed_at is null then now() end", {
        "accounts_by_login": "select lower(email) as login, id from accounts where closed_at is null"}),
    "key-inside-jsonb": ("""update orders set doc = doc - 'ship_to' || '{"items": [{"sku": "pot"}]}' where id > 1""", {
        "orders_by_postcode": "select doc->'ship_to'->>'postcode' as postcode, id from orders where doc ? 'ship_to'",
        "orders_by_sku": "select distinct jsonb_array_elements(doc->'items')->>'sku' as sku, id from orders"}),
}


def set_up_databases(site, folder, monkeypatch):
    document = yaml.safe_load((folder / "outdex.yaml").read_text())
    for name, variable in document["sources"].items():
        source = site.add_source((folder / "schema.sql").read_text(), name)
        for own_rows in folder.glob(f"{name}.sql"):
            source.run(own_rows.read_text())
        monkeypatch.setenv(variable.strip("${}"), source.url())
    for name, variable in document.get("stores", {}).items():
        monkeypatch.setenv(variable.strip("${}"), site.add_store(name).url())
    site.stores = site.stores or site.sources
    site.file = folder / "outdex.yaml"


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/queries.sql")))
def test_example(direct, monkeypatch, name):
    set_up_databases(direct, EXAMPLES / name, monkeypatch)
    assert "no index to use" not in direct.command("apply").stderr
    direct.start()
    direct.wait()

    for block in (EXAMPLES / name / "queries.sql").read_text().split("\n\n"):
        promised = re.findall(r"^--> (.*)", block, re.MULTILINE)
        assert promised
        assert [" | ".join(map(str, row)) for row in direct.store.run(block)] == promised

    change, queries = CHECKS[name]
    for source in direct.sources.values():
        source.run(change)
    assert_indexes(direct, queries)
    assert f"]({name})" in (EXAMPLES / "README.md").read_text()
