"""The generated tables. Unless it says otherwise, the first column of each is its primary key."""

from collections.abc import Mapping

import pyarrow as pa
import sqlalchemy as sa

SCHEMAS = {
    "products": pa.schema(
        {
            "product_id": pa.string(),
            "product_name": pa.string(),
            "supplier_id": pa.string(),
            "supplier_name": pa.string(),
            "price": pa.decimal128(8, 2),
        }
    ),
    "customers": pa.schema({"customer_id": pa.string(), "customer_name": pa.string()}),
    "transactions": pa.schema(
        {
            "transaction_id": pa.int64(),
            "product_id": pa.string(),
            "customer_id": pa.string(),
            "store_id": pa.string(),
            "store_name": pa.string(),
            "time_id": pa.string(),
            "t_date": pa.timestamp("s"),
            "quantity": pa.int32(),
        }
    ),
}
"""METRO's three source tables."""

ALL_SCHEMAS = SCHEMAS | {
    "stock": pa.schema({"store_id": pa.string(), "product_id": pa.string(), "units_on_hand": pa.int32()}),
    "store_status": pa.schema({"store_id": pa.string(), "status": pa.string()}),
    "clicks": pa.schema(
        {
            "visitor_id": pa.string(),
            "clicked_at": pa.timestamp("s"),
            "page": pa.string(),
            "product_id": pa.string(),
            "action": pa.string(),
        }
    ),
}
KEY_COLUMNS = {"stock": 2, "clicks": 0}

_SQL_TYPES: dict[pa.DataType, sa.types.TypeEngine] = {
    pa.string(): sa.String(40),
    pa.decimal128(8, 2): sa.DECIMAL(8, 2),
    pa.decimal128(8, 4): sa.DECIMAL(8, 4),
    pa.date32(): sa.Date(),
    pa.int64(): sa.BigInteger(),
    pa.int32(): sa.Integer(),
    pa.timestamp("s"): sa.DateTime(),
}


def sql_table(
    name: str, schemas: Mapping[str, pa.Schema] = ALL_SCHEMAS, key_columns: Mapping[str, int] = KEY_COLUMNS
) -> sa.Table:
    columns = [
        sa.Column(
            field.name, _SQL_TYPES[field.type], primary_key=position < key_columns.get(name, 1), autoincrement=False
        )
        for position, field in enumerate(schemas[name])
    ]
    return sa.Table(name, sa.MetaData(), *columns)
