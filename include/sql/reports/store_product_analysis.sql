SELECT
    store_id,
    store_name,
    product_id,
    product_name,
    revenue,
    sales,
    assumed_sales,
    placeholder_sales
FROM dm_store_product_analysis
ORDER BY LOWER(store_name), store_id, LOWER(product_name), product_id
