WITH totals AS (
    SELECT
        product_id,
        SUM(revenue) AS revenue,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    WHERE is_weekend
    GROUP BY product_id
)

SELECT
    totals.product_id,
    product.product_name,
    totals.revenue,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_product_names AS product ON product.product_id = totals.product_id
ORDER BY totals.revenue DESC, totals.product_id
LIMIT 5
