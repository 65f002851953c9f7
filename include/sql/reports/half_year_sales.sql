WITH totals AS (
    SELECT
        product_id,
        SUM(CASE WHEN half = 1 THEN revenue ELSE 0.00 END) AS first_half,
        SUM(CASE WHEN half = 2 THEN revenue ELSE 0.00 END) AS second_half,
        SUM(revenue) AS full_year,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    WHERE year = :year
    GROUP BY product_id
)

SELECT
    totals.product_id,
    product.product_name,
    totals.first_half,
    totals.second_half,
    totals.full_year,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_product_names AS product ON product.product_id = totals.product_id
ORDER BY totals.product_id
