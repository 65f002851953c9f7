SELECT
    sale_date,
    store_id,
    SUM(sales_value) AS revenue,
    SUM(retail_disc + coupon_disc + coupon_match_disc) AS discounts,
    COUNT(DISTINCT basket_id) AS baskets,
    COUNT(*) AS sales,
    SUM(is_assumed) AS assumed_sales,
    SUM(is_placeholder) AS placeholder_sales
FROM dw_fact_sales
GROUP BY sale_date, store_id
