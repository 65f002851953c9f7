SELECT
    calendar.year,
    calendar.month,
    SUM(CASE WHEN calendar.is_weekend THEN 0 ELSE days.revenue END) AS weekday_revenue,
    SUM(CASE WHEN calendar.is_weekend THEN days.revenue ELSE 0 END) AS weekend_revenue,
    SUM(days.sales) AS sales,
    SUM(days.assumed_sales) AS assumed_sales,
    SUM(days.placeholder_sales) AS placeholder_sales
FROM dm_store_days AS days
INNER JOIN dw_dim_date AS calendar ON calendar.calendar_date = days.sale_date
GROUP BY calendar.year, calendar.month
ORDER BY calendar.year, calendar.month
