SELECT l.category, COUNT(*) AS lines_sold, COUNT(r.line_id) AS lines_refunded
FROM dw_fact_lines AS l
LEFT JOIN refunds_by_line AS r ON r.line_id = l.line_id
GROUP BY l.category
ORDER BY l.category
