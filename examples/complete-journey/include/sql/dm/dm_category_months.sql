WITH sales_by_month AS (
    SELECT
        CAST(sale_date - INTERVAL (DAYOFMONTH(sale_date) - 1) DAY AS DATE) AS month_start,
        department,
        COALESCE(product_category, '(none)') AS product_category,
        sales_value,
        retail_disc + coupon_disc + coupon_match_disc AS discount,
        is_assumed,
        is_placeholder
    FROM dw_fact_sales
)

SELECT
    month_start,
    department,
    product_category,
    SUM(sales_value) AS revenue,
    SUM(discount) AS discounts,
    COUNT(*) AS sales,
    SUM(is_assumed) AS assumed_sales,
    SUM(is_placeholder) AS placeholder_sales
FROM sales_by_month
GROUP BY month_start, department, product_category
