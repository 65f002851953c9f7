-- Each store's number of sales on each day that it had any.
WITH days AS (
    SELECT sale_date, store_id, SUM(sales) AS sales
    FROM dm_daily_sales
    WHERE sale_date BETWEEN :first_day AND :last_day
    GROUP BY sale_date, store_id
)

SELECT days.store_id, store.store_name, days.sale_date, days.sales
FROM days
LEFT JOIN dw_dim_store AS store ON store.store_id = days.store_id
