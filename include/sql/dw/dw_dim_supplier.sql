WITH versions_newest_first AS (
    SELECT
        supplier_id,
        supplier_name,
        ROW_NUMBER() OVER (
            PARTITION BY supplier_id ORDER BY valid_to DESC, valid_from DESC, product_id
        ) AS age
    FROM dw_dim_product
    WHERE supplier_id IS NOT NULL
)

SELECT supplier_id, supplier_name
FROM versions_newest_first
WHERE age = 1
