kind: incremental
key: [id]
columns:
  id: integer
  order_id: integer
  product_id: integer
  quantity: integer
  unit_price: decimal(8,2)
