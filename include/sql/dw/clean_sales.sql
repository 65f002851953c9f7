SELECT
    transaction_id,
    t_date AS sold_at,
    NULLIF(TRIM(store_id), '') AS store_id,
    NULLIF(TRIM(store_name), '') AS store_name,
    COALESCE(NULLIF(product_id, ''), '(unknown)') AS product_id,
    customer_id,
    quantity
FROM ods_transactions_current
