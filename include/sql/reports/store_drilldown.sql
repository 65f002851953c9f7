-- A row without a month is its quarter's total.
WITH totals AS (
    SELECT
        store_id,
        year,
        quarter,
        month,
        SUM(revenue) AS revenue,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    GROUP BY store_id, year, quarter, month WITH ROLLUP
)

SELECT
    totals.store_id,
    store.store_name,
    totals.year,
    totals.quarter,
    totals.month,
    totals.revenue,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_dim_store AS store ON store.store_id = totals.store_id
WHERE totals.quarter IS NOT NULL
ORDER BY totals.store_id, totals.year, totals.quarter, totals.month
