-- Today's prices that lie far outside the range of the others.
-- Prices are compared by ratio, for which a price of zero counts as one cent.
WITH products AS (
    SELECT product_id, product_name, price, LN(GREATEST(price, 0.01)) AS log_price
    FROM dw_dim_product
    WHERE end_date = '9999-12-31'
),

price_range AS (
    SELECT COUNT(*) AS products, AVG(log_price) AS middle, STDDEV_POP(log_price) AS spread
    FROM products
)

-- The furthest of n ordinary prices lies about SQRT(2 LN n) deviations out.
SELECT
    product_id, product_name, price, EXP(middle) AS typical, ABS(log_price - middle) / spread AS deviations
FROM products
CROSS JOIN price_range
WHERE ABS(log_price - middle) > GREATEST((SQRT(2 * LN(GREATEST(products, 1))) + 0.5) * spread, LN(3))
