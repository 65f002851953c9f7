-- Sales that agree in time, store, customer, product and quantity.
WITH sold AS (
    SELECT
        transaction_id, sold_at, sale_date, time_key, store_id, product_id, product_key, customer_id, customer_key,
        quantity
    FROM dw_fact_sales
    WHERE sale_date BETWEEN :first_day AND :last_day
),

-- Grouping by numbers first keeps MySQL's temporary table small.
shared_moments AS (
    SELECT sold_at, product_key, customer_key, quantity
    FROM sold
    GROUP BY sold_at, product_key, customer_key, quantity
    HAVING COUNT(*) > 1
),

twins AS (
    SELECT
        sold.sale_date, sold.time_key, sold.store_id, sold.product_id, sold.quantity,
        COUNT(*) AS copies, MIN(sold.transaction_id) AS first_id, MAX(sold.transaction_id) AS last_id
    FROM sold
    INNER JOIN shared_moments USING (sold_at, product_key, customer_key, quantity)
    GROUP BY sold.sale_date, sold.time_key, sold.store_id, sold.product_id, sold.customer_id, sold.quantity
    HAVING COUNT(*) > 1
),

untimed AS (
    SELECT sale_date, store_id, product_key, customer_key, quantity FROM sold WHERE time_key IS NULL
),

-- Without a time of day, sales are alike by chance. This is how many twins each can expect.
chance AS (
    SELECT
        (SELECT COUNT(*) FROM untimed) AS sales,
        (SELECT SUM(n * n - n) / SUM(n) FROM (SELECT COUNT(*) AS n FROM untimed GROUP BY sale_date, store_id) AS d)
        * (SELECT SUM(n * n) / POW(SUM(n), 2) FROM (SELECT COUNT(*) AS n FROM untimed GROUP BY product_key) AS p)
        * (SELECT SUM(n * n) / POW(SUM(n), 2) FROM (SELECT COUNT(*) AS n FROM untimed GROUP BY customer_key) AS c)
        * (SELECT SUM(n * n) / POW(SUM(n), 2) FROM (SELECT COUNT(*) AS n FROM untimed GROUP BY quantity) AS q)
            AS twins_each
    -- The limit keeps MySQL from computing this again for every row that joins it.
    LIMIT 1
)

-- Such sales count only if chance would give less than one group of their size.
SELECT
    twins.sale_date, twins.store_id, store.store_name, twins.product_id, product.product_name, twins.quantity,
    twins.copies, twins.first_id, twins.last_id,
    CASE
        WHEN time_key IS NULL THEN 'They have no time of day, so they may be separate visits.'
        ELSE 'They were made in the same second, so one may have been recorded again.'
    END AS likeness
FROM twins
CROSS JOIN chance
LEFT JOIN dw_dim_store AS store ON store.store_id = twins.store_id
LEFT JOIN dw_product_names AS product ON product.product_id = twins.product_id
WHERE time_key IS NOT NULL OR chance.sales * POW(LEAST(chance.twins_each, 1), copies - 1) < 2
