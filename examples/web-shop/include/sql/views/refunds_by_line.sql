SELECT line_id, SUM(amount) AS refunded
FROM ods_refunds_current
GROUP BY line_id
