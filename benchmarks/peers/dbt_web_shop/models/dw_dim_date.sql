SELECT CAST(day AS DATE) AS day, year(day) AS year, quarter(day) AS quarter, month(day) AS month, isodow(day) AS weekday
FROM (
    SELECT unnest(generate_series(MIN(order_date), MAX(order_date), INTERVAL 1 DAY)) AS day
    FROM {{ ref('dw_fact_lines') }}
)
