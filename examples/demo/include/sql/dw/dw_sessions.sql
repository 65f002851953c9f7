-- Over all days at once, so that a day which arrives late joins the sessions on both of its sides.
WITH clicks_with_previous AS (
    SELECT
        visitor_id,
        clicked_at,
        click_date,
        product_id,
        action,
        LAG(clicked_at) OVER (PARTITION BY visitor_id ORDER BY clicked_at) AS previous_at
    FROM dw_fact_clicks
),

numbered_clicks AS (
    SELECT
        visitor_id,
        clicked_at,
        click_date,
        product_id,
        action,
        -- The default frame takes in all clicks of one instant, so they get one number in whatever order they come.
        SUM(CASE WHEN clicked_at <= previous_at + INTERVAL 30 MINUTE THEN 0 ELSE 1 END)
            OVER (PARTITION BY visitor_id ORDER BY clicked_at) AS session_number
    FROM clicks_with_previous
)

SELECT
    visitor_id,
    MIN(clicked_at) AS started_at,
    MAX(clicked_at) AS ended_at,
    MIN(click_date) AS session_date,
    COUNT(*) AS clicks,
    COUNT(CASE WHEN action = 'view' THEN product_id END) AS product_views,
    COUNT(CASE WHEN action = 'add_to_cart' THEN 1 END) AS cart_adds,
    COUNT(CASE WHEN action = 'purchase' THEN 1 END) AS purchases
FROM numbered_clicks
GROUP BY visitor_id, session_number
