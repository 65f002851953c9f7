SELECT
    order_date,
    COUNT(*) AS placed,
    COUNT(paid_at) AS paid,
    COUNT(shipped_at) AS shipped,
    SUM(hours_to_ship) AS hours_to_ship
FROM {{ ref('dw_fact_orders') }}
GROUP BY order_date
