"""METRO's three source tables. The first column of each is its primary key."""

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

_SQL_TYPES: dict[pa.DataType, sa.types.TypeEngine] = {
    pa.string(): sa.String(40),
    pa.decimal128(8, 2): sa.DECIMAL(8, 2),
    pa.int64(): sa.BigInteger(),
    pa.int32(): sa.Integer(),
    pa.timestamp("s"): sa.DateTime(),
}


def sql_table(name: str) -> sa.Table:
    columns = [
        sa.Column(field.name, _SQL_TYPES[field.type], primary_key=position == 0, autoincrement=False)
        for position, field in enumerate(SCHEMAS[name])
    ]
    return sa.Table(name, sa.MetaData(), *columns)
