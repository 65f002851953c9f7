SELECT
    order_date,
    category,
    country,
    COUNT(*) AS line_count,
    SUM(net_eur) AS net_eur,
    SUM(discount_eur) AS discount_eur
FROM {{ ref('dw_fact_lines') }}
GROUP BY order_date, category, country
