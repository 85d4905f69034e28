import os

from alembic import context
from sqlalchemy import create_engine

from shop import Base, IndexTable


def is_ours(name: str | None, kind: str, _parents: dict) -> bool:
    """Autogenerate drops each table that it has no model for, so it must not see outdex's."""
    if kind == "schema":
        return name != "outdex"
    return kind != "table" or not (name in IndexTable.metadata.tables or str(name).startswith("_outdex_"))


with create_engine(os.environ["SHOP_URL"]).connect() as connection:
    context.configure(connection, target_metadata=Base.metadata, include_schemas=True, include_name=is_ours)
    with context.begin_transaction():
        context.run_migrations()
