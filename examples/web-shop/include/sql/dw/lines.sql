SELECT
    l.id AS line_id,
    l.order_id,
    o.placed_at,
    o.customer_id,
    o.currency,
    l.product_id,
    l.quantity,
    l.unit_price,
    COALESCE(r.refunded, 0) AS refunded
FROM ods_order_lines_current AS l
JOIN ods_orders_current AS o ON o.id = l.order_id
LEFT JOIN refunds_by_line AS r ON r.line_id = l.id
