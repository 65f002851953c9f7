SELECT product.product_id, product.product_name
FROM dw_dim_product AS product
WHERE NOT EXISTS (
    SELECT 1
    FROM dw_dim_product AS later
    WHERE later.product_id = product.product_id AND later.valid_from > product.valid_from
)
