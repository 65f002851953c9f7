SELECT SUM(line_count), SUM(net_eur), SUM(discount_eur) FROM {{ ref('dm_revenue_days') }}
EXCEPT
SELECT (SELECT COUNT(*) FROM {{ source('shop', 'order_lines') }}), SUM(net_eur), SUM(discount_eur)
FROM {{ ref('dw_fact_lines') }}
