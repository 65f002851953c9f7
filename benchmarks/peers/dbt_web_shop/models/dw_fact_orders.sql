{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='order_id') }}

WITH orders AS (
    FROM {{ source('shop', 'orders') }}
    {% if is_incremental() %} WHERE updated_at > (SELECT MAX(updated_at) FROM {{ this }}) {% endif %}
),

lines_by_order AS (
    SELECT order_id, COUNT(*) AS line_count, SUM(quantity) AS units
    FROM {{ source('shop', 'order_lines') }}
    {% if is_incremental() %} WHERE order_id IN (SELECT id FROM orders) {% endif %}
    GROUP BY order_id
)

SELECT
    o.id AS order_id,
    o.placed_at,
    CAST(o.placed_at AS DATE) AS order_date,
    o.paid_at,
    o.shipped_at,
    o.updated_at,
    COALESCE(l.line_count, 0) AS line_count,
    COALESCE(l.units, 0) AS units,
    date_sub('minute', o.placed_at, o.paid_at) AS minutes_to_pay,
    date_sub('hour', o.paid_at, o.shipped_at) AS hours_to_ship
FROM orders AS o
LEFT JOIN lines_by_order AS l ON l.order_id = o.id
