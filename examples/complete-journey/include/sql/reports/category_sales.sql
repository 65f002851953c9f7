SELECT
    department,
    product_category,
    SUM(revenue) AS revenue,
    SUM(discounts) AS discounts,
    SUM(sales) AS sales,
    SUM(assumed_sales) AS assumed_sales,
    SUM(placeholder_sales) AS placeholder_sales
FROM dm_category_months
GROUP BY department, product_category
ORDER BY department, product_category
