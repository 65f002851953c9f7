SELECT
    store_id,
    SUM(revenue) AS revenue,
    SUM(baskets) AS baskets,
    SUM(sales) AS sales,
    SUM(assumed_sales) AS assumed_sales,
    SUM(placeholder_sales) AS placeholder_sales
FROM dm_store_days
WHERE YEAR(sale_date) = :year AND MONTH(sale_date) = :month
GROUP BY store_id
ORDER BY SUM(revenue) DESC, store_id
LIMIT 10
