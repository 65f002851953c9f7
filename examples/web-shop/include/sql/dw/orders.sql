WITH lines_by_order AS (
    SELECT order_id, COUNT(*) AS line_count, SUM(quantity) AS units
    FROM ods_order_lines_current
    GROUP BY order_id
)

SELECT
    o.id AS order_id,
    o.placed_at,
    o.paid_at,
    o.shipped_at,
    COALESCE(l.line_count, 0) AS line_count,
    COALESCE(l.units, 0) AS units
FROM ods_orders_current AS o
LEFT JOIN lines_by_order AS l ON l.order_id = o.id
