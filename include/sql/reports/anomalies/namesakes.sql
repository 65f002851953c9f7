-- Today's products that share a name but not a price.
-- Prices are compared by ratio, for which a price of zero counts as one cent.
WITH products AS (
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
)

SELECT
    low.product_name, names.products, EXP(high.log_price - low.log_price) AS ratio,
    names.low_id, low.price AS low_price, low.supplier_name AS low_supplier,
    names.high_id, high.price AS high_price, high.supplier_name AS high_supplier
FROM shared_names AS names
INNER JOIN products AS low ON low.product_id = names.low_id
INNER JOIN products AS high ON high.product_id = names.high_id
WHERE low.price < high.price
