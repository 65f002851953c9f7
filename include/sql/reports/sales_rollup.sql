-- The mart's ids are never NULL, so that an empty id always marks a subtotal.
WITH totals AS (
    SELECT
        store_id,
        supplier_id,
        product_id,
        SUM(revenue) AS revenue,
        SUM(sales) AS sales,
        SUM(assumed_sales) AS assumed_sales,
        SUM(placeholder_sales) AS placeholder_sales
    FROM dm_monthly_sales
    GROUP BY store_id, supplier_id, product_id WITH ROLLUP
)

SELECT
    totals.store_id,
    store.store_name,
    totals.supplier_id,
    supplier.supplier_name,
    totals.product_id,
    product.product_name,
    totals.revenue,
    totals.sales,
    totals.assumed_sales,
    totals.placeholder_sales
FROM totals
LEFT JOIN dw_dim_store AS store ON store.store_id = totals.store_id
LEFT JOIN dw_dim_supplier AS supplier ON supplier.supplier_id = totals.supplier_id
LEFT JOIN dw_product_names AS product ON product.product_id = totals.product_id
ORDER BY
    totals.store_id IS NULL, totals.store_id,
    totals.supplier_id IS NULL, totals.supplier_id,
    totals.product_id IS NULL, totals.product_id
