WITH totals AS (
    SELECT
        store_id,
        product_id,
        SUM(revenue) AS revenue,
        SUM(quantity) AS quantity,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    GROUP BY store_id, product_id
)

SELECT
    totals.store_id,
    store.store_name,
    totals.product_id,
    product.product_name,
    totals.revenue,
    totals.quantity,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_dim_store AS store ON store.store_id = totals.store_id
LEFT JOIN dw_product_names AS product ON product.product_id = totals.product_id
