-- Customers who bought, and are not in the customer list.
-- A sale without a customer is a walk-in.
SELECT customer_id, COUNT(*) AS sales, MIN(sale_date) AS first_sale, MAX(sale_date) AS last_sale
FROM dw_fact_sales
WHERE sale_date BETWEEN :first_day AND :last_day AND customer_key = -1 AND customer_id <> ''
GROUP BY customer_id
