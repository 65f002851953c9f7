SELECT
    income,
    SUM(revenue) AS revenue,
    SUM(baskets) AS baskets,
    CAST(SUM(revenue) / SUM(baskets) AS DECIMAL(12, 2)) AS average_basket
FROM dm_segment_months
GROUP BY income
ORDER BY SUM(revenue) DESC, income
