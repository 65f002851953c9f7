WITH sales AS (
    SELECT
        CAST(sale_date - INTERVAL (DAYOFMONTH(sale_date) - 1) DAY AS DATE) AS month_start,
        store_id,
        store_name,
        sold_at,
        transaction_id
    FROM dw_fact_sales
)

SELECT
    month_start,
    store_id,
    store_name,
    MAX(sold_at) AS last_sold_at,
    MAX(transaction_id) AS last_transaction_id
FROM sales
GROUP BY month_start, store_id, store_name
