WITH totals AS (
    SELECT
        store_id,
        SUM(revenue) AS revenue,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    WHERE year = :year AND month = :month
    GROUP BY store_id
)

SELECT
    totals.store_id,
    store.store_name,
    totals.revenue,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_dim_store AS store ON store.store_id = totals.store_id
ORDER BY totals.revenue DESC, totals.store_id
LIMIT 3
