SELECT
    sale_date,
    store_id,
    store_name,
    MAX(time_key) AS last_time_key,
    MAX(transaction_id) AS last_transaction_id
FROM dw_fact_sales
GROUP BY sale_date, store_id, store_name
