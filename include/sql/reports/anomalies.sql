-- Each search in anomalies.yaml reads one of these steps. The last SELECT says what was searched.
WITH sold AS (
    SELECT
        transaction_id, sold_at, sale_date, time_key, store_id, product_id, product_key, customer_id, customer_key,
        quantity
    FROM dw_fact_sales
    WHERE sale_date BETWEEN :first_day AND :last_day
),

-- Prices. They are compared by ratio, for which a price of zero counts as one cent.
products AS (
    SELECT product_id, product_name, supplier_name, price, LN(GREATEST(price, 0.01)) AS log_price
    FROM dw_dim_product
    WHERE end_date = '9999-12-31'
),

products_by_name AS (
    SELECT
        product_id,
        CAST(LOWER(TRIM(product_name)) AS CHAR(255)) AS name,
        ROW_NUMBER() OVER (
            PARTITION BY CAST(LOWER(TRIM(product_name)) AS CHAR(255)) ORDER BY price, product_id
        ) AS place,
        COUNT(*) OVER (PARTITION BY CAST(LOWER(TRIM(product_name)) AS CHAR(255))) AS products
    FROM products
    WHERE TRIM(product_name) <> ''
),

shared_names AS (
    SELECT
        MAX(products) AS products,
        MAX(CASE WHEN place = 1 THEN product_id END) AS low_id,
        MAX(CASE WHEN place = products THEN product_id END) AS high_id
    FROM products_by_name
    WHERE products > 1
    GROUP BY name
),

namesakes AS (
    SELECT
        low.product_name, names.products, EXP(high.log_price - low.log_price) AS ratio,
        names.low_id, low.price AS low_price, low.supplier_name AS low_supplier,
        names.high_id, high.price AS high_price, high.supplier_name AS high_supplier
    FROM shared_names AS names
    INNER JOIN products AS low ON low.product_id = names.low_id
    INNER JOIN products AS high ON high.product_id = names.high_id
    WHERE low.price < high.price
),

versions AS (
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
),

-- A return to about the price before is the correction of a jump, and not a second one.
price_jumps AS (
    SELECT product_id, product_name, start_date, price, old_price, ratio
    FROM price_changes
    WHERE GREATEST(price, old_price) >= 1.5 * LEAST(price, old_price)
        AND (older_price IS NULL OR price NOT BETWEEN 0.8 * older_price AND 1.25 * older_price)
        AND (:first_day IS NULL OR start_date >= :first_day)
),

price_range AS (
    SELECT COUNT(*) AS products, AVG(log_price) AS middle, STDDEV_POP(log_price) AS spread
    FROM products
),

-- The furthest of n ordinary prices lies about SQRT(2 LN n) deviations out.
odd_prices AS (
    SELECT
        product_id, product_name, price, EXP(middle) AS typical, ABS(log_price - middle) / spread AS deviations
    FROM products
    CROSS JOIN price_range
    WHERE ABS(log_price - middle) > GREATEST((SQRT(2 * LN(GREATEST(products, 1))) + 0.5) * spread, LN(3))
),

-- Quantities. A refund is judged by its size alone.
product_quantities AS (
    SELECT product_id, COUNT(*) AS sales, SUM(LN(GREATEST(ABS(quantity), 1))) AS log_sum
    FROM sold
    GROUP BY product_id
),

-- The geometric mean, which a huge sale hardly moves. Three average sales steady that of a rare product.
typical_quantities AS (
    SELECT
        product_id,
        EXP((log_sum + 3 * SUM(log_sum) OVER () / SUM(sales) OVER ()) / (sales + 3)) AS typical,
        SUM(sales) OVER () AS all_sales
    FROM product_quantities
),

-- The largest ordinary sale grows with the logarithm of the number of sales.
odd_quantities AS (
    SELECT
        sold.transaction_id, sold.sale_date, sold.store_id, sold.product_id, product.product_name, sold.quantity,
        usual.typical, ABS(sold.quantity) / usual.typical AS ratio
    FROM sold
    INNER JOIN typical_quantities AS usual ON usual.product_id = sold.product_id
    LEFT JOIN dw_dim_product AS product ON product.product_key = sold.product_key
    WHERE ABS(sold.quantity) > 10 AND ABS(sold.quantity) > 1.4 * LN(GREATEST(usual.all_sales, 1000)) * usual.typical
),

-- Repeats. Grouping by numbers first keeps MySQL's temporary table small.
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
),

-- Such sales count only if chance would give less than one group of their size.
repeated_sales AS (
    SELECT
        sale_date, store_id, product_id, quantity, copies, first_id, last_id,
        CASE
            WHEN time_key IS NULL THEN 'They have no time of day, so they may be separate visits.'
            ELSE 'They were made in the same second, so one may have been recorded again.'
        END AS likeness
    FROM twins
    CROSS JOIN chance
    WHERE time_key IS NOT NULL OR chance.sales * POW(LEAST(chance.twins_each, 1), copies - 1) < 2
),

store_days AS (
    SELECT days.store_id, store.store_name, days.sale_date, days.sales
    FROM (
        SELECT sale_date, store_id, SUM(sales) AS sales
        FROM dm_daily_sales
        WHERE sale_date BETWEEN :first_day AND :last_day
        GROUP BY sale_date, store_id
    ) AS days
    LEFT JOIN dw_dim_store AS store ON store.store_id = days.store_id
),

unknown_products AS (
    SELECT product_id, COUNT(*) AS sales, MIN(sale_date) AS first_sale, MAX(sale_date) AS last_sale
    FROM sold
    WHERE product_key = -1
    GROUP BY product_id
),

-- A sale without a customer is a walk-in.
unknown_customers AS (
    SELECT customer_id, COUNT(*) AS sales, MIN(sale_date) AS first_sale, MAX(sale_date) AS last_sale
    FROM sold
    WHERE customer_key = -1 AND customer_id <> ''
    GROUP BY customer_id
)

SELECT
    MIN(sale_date) AS first_sale,
    MAX(sale_date) AS last_sale,
    SUM(sales) AS sales,
    SUM(assumed_sales) AS assumed_sales,
    SUM(placeholder_sales) AS placeholder_sales
FROM dm_daily_sales
WHERE sale_date BETWEEN :first_day AND :last_day
HAVING COUNT(*) > 0
