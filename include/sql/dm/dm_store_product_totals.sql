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
