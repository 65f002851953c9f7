WITH totals AS (
    SELECT
        supplier_id,
        SUM(revenue) AS revenue,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    WHERE is_weekend
    GROUP BY supplier_id
)

SELECT
    totals.supplier_id,
    supplier.supplier_name,
    totals.revenue,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_dim_supplier AS supplier ON supplier.supplier_id = totals.supplier_id
ORDER BY totals.revenue DESC, totals.supplier_id
LIMIT 10
