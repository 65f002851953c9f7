WITH days AS (
    SELECT
        CAST(daily.sale_date - INTERVAL (DAYOFMONTH(daily.sale_date) - 1) DAY AS DATE) AS month_start,
        calendar.year,
        calendar.half,
        calendar.quarter,
        calendar.month,
        calendar.is_weekend,
        daily.store_id,
        daily.supplier_id,
        daily.product_id,
        daily.revenue,
        daily.quantity,
        daily.sales,
        daily.assumed_sales,
        daily.placeholder_sales
    FROM dm_daily_sales AS daily
    INNER JOIN dw_dim_date AS calendar ON calendar.calendar_date = daily.sale_date
)

SELECT
    month_start,
    year,
    half,
    quarter,
    month,
    is_weekend,
    store_id,
    supplier_id,
    product_id,
    SUM(revenue) AS revenue,
    SUM(quantity) AS quantity,
    SUM(sales) AS sales,
    SUM(assumed_sales) AS assumed_sales,
    SUM(placeholder_sales) AS placeholder_sales
FROM days
GROUP BY month_start, year, half, quarter, month, is_weekend, store_id, supplier_id, product_id
