SELECT
    sale_date,
    store_id,
    COALESCE(supplier_id, '(unknown)') AS supplier_id,
    product_id,
    SUM(total_sale) AS revenue,
    SUM(quantity) AS quantity,
    COUNT(*) AS sales,
    SUM(is_assumed) AS assumed_sales,
    SUM(is_placeholder) AS placeholder_sales
FROM dw_fact_sales
GROUP BY sale_date, store_id, COALESCE(supplier_id, '(unknown)'), product_id
