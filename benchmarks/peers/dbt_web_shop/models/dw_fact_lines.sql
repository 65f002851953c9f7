{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='line_id') }}

WITH refunded AS (
    SELECT line_id, SUM(amount) AS refunded, MAX(id) AS last_refund_id
    FROM {{ source('shop', 'refunds') }}
    GROUP BY line_id
),

{% if is_incremental() %}
changed AS (
    SELECT id
    FROM {{ source('shop', 'order_lines') }}
    WHERE id > (SELECT MAX(line_id) FROM {{ this }}) OR order_id IN (
        SELECT id FROM {{ source('shop', 'orders') }} WHERE updated_at > (SELECT MAX(updated_at) FROM {{ this }})
    )
    UNION
    SELECT line_id FROM refunded WHERE last_refund_id > (SELECT MAX(last_refund_id) FROM {{ this }})
),
{% endif %}

lines AS (
    SELECT
        l.id AS line_id,
        l.order_id,
        o.placed_at,
        CAST(o.placed_at AS DATE) AS order_date,
        o.updated_at,
        o.customer_id,
        o.currency,
        l.product_id,
        l.quantity,
        l.unit_price,
        COALESCE(r.refunded, 0) AS refunded,
        r.last_refund_id
    FROM {{ source('shop', 'order_lines') }} AS l
    JOIN {{ source('shop', 'orders') }} AS o ON o.id = l.order_id
    LEFT JOIN refunded AS r ON r.line_id = l.id
    {% if is_incremental() %} WHERE l.id IN (FROM changed) {% endif %}
),

{# A rate for each day makes its join one of equals, which is faster than ASOF. #}
daily_rates AS (
    SELECT currency, to_eur, CAST(unnest(range(day, next_day, INTERVAL 1 DAY)) AS DATE) AS day
    FROM (
        SELECT *, lead(day, 1, day + 31) OVER (PARTITION BY currency ORDER BY day) AS next_day
        FROM {{ source('shop', 'rates') }}
    )
)

SELECT
    l.*,
    p.dbt_scd_id AS product_key,
    p.category,
    c.dbt_scd_id AS customer_key,
    CASE WHEN l.customer_id IS NULL THEN '(none)' ELSE c.country END AS country,
    s.list_price,
    x.to_eur,
    ROUND((l.quantity * l.unit_price - l.refunded) * x.to_eur, 2) AS net_eur,
    ROUND(l.quantity * (s.list_price - l.unit_price) * x.to_eur, 2) AS discount_eur
FROM lines AS l
LEFT JOIN {{ ref('dw_dim_product') }} AS p
    ON p.id = l.product_id AND l.placed_at >= p.dbt_valid_from AND l.placed_at < p.dbt_valid_to
LEFT JOIN {{ ref('dw_dim_customer') }} AS c
    ON c.id = l.customer_id AND l.placed_at >= c.dbt_valid_from AND l.placed_at < c.dbt_valid_to
LEFT JOIN {{ source('shop', 'prices') }} AS s
    ON s.product_id = l.product_id AND l.order_date BETWEEN s.starts_on AND s.ends_on
LEFT JOIN daily_rates AS x ON x.currency = l.currency AND x.day = l.order_date
