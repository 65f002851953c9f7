-- Products that were sold, and are not in the product list.
SELECT product_id, COUNT(*) AS sales, MIN(sale_date) AS first_sale, MAX(sale_date) AS last_sale
FROM dw_fact_sales
WHERE sale_date BETWEEN :first_day AND :last_day AND product_key = -1
GROUP BY product_id
