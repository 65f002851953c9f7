WITH names_newest_first AS (
    SELECT
        store_id,
        store_name,
        ROW_NUMBER() OVER (
            PARTITION BY store_id
            ORDER BY store_name IS NULL, last_sold_at DESC, last_transaction_id DESC
        ) AS age
    FROM dw_store_names
)

SELECT store_id, store_name
FROM names_newest_first
WHERE age = 1
