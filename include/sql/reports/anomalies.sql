-- What was searched. The searches are in the folder anomalies, and are worded in anomalies.yaml.
SELECT
    MIN(sale_date) AS first_sale,
    MAX(sale_date) AS last_sale,
    SUM(sales) AS sales,
    SUM(assumed_sales) AS assumed_sales,
    SUM(placeholder_sales) AS placeholder_sales
FROM dm_daily_sales
WHERE sale_date BETWEEN :first_day AND :last_day
HAVING COUNT(*) > 0
