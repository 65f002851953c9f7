SELECT
    DATE_FORMAT(order_date, '%Y-%m') AS month,
    SUM(placed) AS placed,
    SUM(paid) AS paid,
    SUM(shipped) AS shipped,
    ROUND(SUM(hours_to_ship) / SUM(shipped), 1) AS mean_hours_to_ship
FROM dm_fulfilment_days
GROUP BY DATE_FORMAT(order_date, '%Y-%m')
ORDER BY month
