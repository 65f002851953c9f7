SELECT
    visitor_id,
    clicked_at,
    page,
    action,
    NULLIF(TRIM(product_id), '') AS product_id
FROM ods_clicks_current
