-- A cart may be from an earlier visit, so a later stage counts for the stages before it, and the funnel only narrows.
SELECT
    session_date,
    COUNT(*) AS sessions,
    COUNT(CASE WHEN product_views + cart_adds + purchases > 0 THEN 1 END) AS reached_product,
    COUNT(CASE WHEN cart_adds + purchases > 0 THEN 1 END) AS reached_cart,
    COUNT(CASE WHEN purchases > 0 THEN 1 END) AS reached_purchase
FROM dw_sessions
GROUP BY session_date
