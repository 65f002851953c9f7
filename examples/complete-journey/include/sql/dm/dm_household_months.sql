WITH sales_by_month AS (
    SELECT
        CAST(sale_date - INTERVAL (DAYOFMONTH(sale_date) - 1) DAY AS DATE) AS month_start,
        household_id,
        sale_date,
        basket_id,
        sales_value
    FROM dw_fact_sales
)

SELECT
    month_start,
    household_id,
    MAX(sale_date) AS last_sale_date,
    SUM(sales_value) AS revenue,
    COUNT(DISTINCT basket_id) AS baskets
FROM sales_by_month
GROUP BY month_start, household_id
