WITH totals AS (
    SELECT
        supplier_id,
        product_id,
        year,
        quarter,
        month,
        SUM(revenue) AS revenue,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    GROUP BY supplier_id, product_id, year, quarter, month
)

SELECT
    totals.supplier_id,
    supplier.supplier_name,
    totals.product_id,
    product.product_name,
    totals.year,
    totals.quarter,
    totals.month,
    totals.revenue,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_dim_supplier AS supplier ON supplier.supplier_id = totals.supplier_id
LEFT JOIN dw_product_names AS product ON product.product_id = totals.product_id
ORDER BY totals.supplier_id, totals.product_id, totals.year, totals.month
