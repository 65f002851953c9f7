-- Prices that rose or fell by a factor of 1.5 or more.
WITH versions AS (
    SELECT
        product_id, product_name, valid_from, start_date, price,
        LAG(price) OVER (PARTITION BY product_id ORDER BY valid_from) AS old_price
    FROM dw_dim_product
),

price_changes AS (
    SELECT
        product_id, product_name, start_date, price, old_price,
        GREATEST(price, old_price) / GREATEST(LEAST(price, old_price), 0.01) AS ratio,
        LAG(old_price) OVER (PARTITION BY product_id ORDER BY valid_from) AS older_price
    FROM versions
    WHERE price <> old_price
)

-- A return to about the price before is the correction of a jump, and not a second one.
SELECT product_id, product_name, start_date, price, old_price, ratio
FROM price_changes
WHERE GREATEST(price, old_price) >= 1.5 * LEAST(price, old_price)
    AND (older_price IS NULL OR price NOT BETWEEN 0.8 * older_price AND 1.25 * older_price)
    AND (:first_day IS NULL OR start_date >= :first_day)
