WITH span AS (
    SELECT MIN(sale_date) AS first_sale, MAX(sale_date) AS last_sale
    FROM dm_daily_sales
    WHERE sale_date BETWEEN :first_day AND :last_day
),

weekend_sales AS (
    SELECT
        daily.sale_date,
        daily.supplier_id,
        SUM(daily.revenue) AS revenue,
        SUM(daily.sales) AS sales,
        SUM(daily.assumed_sales) AS assumed_sales,
        SUM(daily.placeholder_sales) AS placeholder_sales
    FROM dm_daily_sales AS daily
    INNER JOIN dw_dim_date AS calendar ON calendar.calendar_date = daily.sale_date
    WHERE calendar.is_weekend AND daily.sale_date BETWEEN :first_day AND :last_day
    GROUP BY daily.sale_date, daily.supplier_id
)

-- Days without weekend sales are kept: they show where the data starts and ends, and which days are a weekend.
SELECT
    calendar.calendar_date,
    calendar.is_weekend,
    NULLIF(sold.supplier_id, '(unknown)') AS supplier_id,
    supplier.supplier_name,
    sold.revenue,
    sold.sales,
    sold.assumed_sales,
    sold.placeholder_sales
FROM span
INNER JOIN dw_dim_date AS calendar ON calendar.calendar_date BETWEEN span.first_sale AND span.last_sale
LEFT JOIN weekend_sales AS sold ON sold.sale_date = calendar.calendar_date
LEFT JOIN dw_dim_supplier AS supplier ON supplier.supplier_id = sold.supplier_id
