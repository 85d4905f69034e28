"""How fast entities reach Table Storage's emulator."""

import collections
import contextlib

from support.azurite import Azurite, export_differences
from support.deployment import Deployment

from .. import meters
from ..rig import OUTDEX, Measures, Rig, Samples

SCHEMA = "create table films (id int primary key, genre text, title text, year int)"
FILMS = "select n, 'genre ' || n % {genres}, 'Film number ' || n, 1900 + n % 120 from generate_series(1, {rows}) n"
BATCH = 100


def export(rig: Rig) -> Samples:
    """entities a second into a new Azurite, against the batch upserts of Microsoft's Python client"""
    rows = rig.rows // 100
    films = FILMS.format(genres=rows // BATCH, rows=rows)

    def ours() -> Measures:
        with (contextlib.closing(Azurite()) as azurite, rig.database(SCHEMA) as source, rig.database("") as store,
              contextlib.closing(Deployment(rig.directory(), rig.postgres)) as site):
            site.sources, site.stores = {"shard0": source}, {"main": store}
            site.launch({"by_genre": {"table": "films", "key": ["genre"], "include": ["title", "year"],
                                      "export": {"to": "cloud", "table": "Films"}}}, exports=azurite.section())
            seconds = meters.seconds(lambda: (source.run("insert into films " + films), site.wait()))
            if found := export_differences(site, azurite, {"by_genre": "Films"}):
                raise AssertionError(found)
            return {"entities": rows / seconds}

    def client() -> Measures:
        with contextlib.closing(Azurite()) as azurite, rig.database("") as database:
            table, batches = azurite.service.create_table("Films"), collections.defaultdict(list)
            for number, genre, title, year in database.run(films):
                batches[genre].append(("upsert", {
                    "PartitionKey": genre.replace(" ", "-20"), "RowKey": f"{number + (1 << 63):x}!shard0!",
                    "id": number, "genre": genre, "title": title, "year": year, "_source": "shard0",
                    "_index": "by_genre@00000000"}, {"mode": "replace"}))
            return {"entities": rows / meters.seconds(lambda: [*map(table.submit_transaction, batches.values())])}

    return rig.alternate({OUTDEX: ours, "client": client})
