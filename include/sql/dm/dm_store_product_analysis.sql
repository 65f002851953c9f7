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
FROM dm_store_product_totals AS totals
LEFT JOIN dw_dim_store AS store ON store.store_id = totals.store_id
LEFT JOIN dw_product_names AS product ON product.product_id = totals.product_id
