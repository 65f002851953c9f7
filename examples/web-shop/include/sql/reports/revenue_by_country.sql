SELECT country, SUM(net_eur) AS net_eur, SUM(discount_eur) AS discount_eur
FROM dm_revenue_days
GROUP BY country
ORDER BY country
