SELECT SUM(placed), SUM(hours_to_ship) FROM {{ ref('dm_fulfilment_days') }}
EXCEPT
SELECT (SELECT COUNT(*) FROM {{ source('shop', 'orders') }}), SUM(hours_to_ship) FROM {{ ref('dw_fact_orders') }}
