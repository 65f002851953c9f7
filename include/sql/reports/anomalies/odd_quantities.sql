-- Sales that are far larger than their product's typical one. A refund is judged by its size alone.
WITH sold AS (
    SELECT transaction_id, sale_date, store_id, product_id, product_key, quantity
    FROM dw_fact_sales
    WHERE sale_date BETWEEN :first_day AND :last_day
),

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
)

-- The largest ordinary sale grows with the logarithm of the number of sales.
SELECT
    sold.transaction_id, sold.sale_date, sold.store_id, store.store_name, sold.product_id, product.product_name,
    sold.quantity, usual.typical, ABS(sold.quantity) / usual.typical AS ratio
FROM sold
INNER JOIN typical_quantities AS usual ON usual.product_id = sold.product_id
LEFT JOIN dw_dim_product AS product ON product.product_key = sold.product_key
LEFT JOIN dw_dim_store AS store ON store.store_id = sold.store_id
WHERE ABS(sold.quantity) > 10 AND ABS(sold.quantity) > 1.4 * LN(GREATEST(usual.all_sales, 1000)) * usual.typical
