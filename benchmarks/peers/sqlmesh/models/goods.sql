MODEL (
    name history.goods,
    kind SCD_TYPE_2_BY_COLUMN (unique_key id, columns [name, price]),
    start '2024-01-01'
);

SELECT id::BIGINT AS id, name::TEXT AS name, price::DECIMAL(8, 2) AS price FROM read_parquet('goods.parquet')
