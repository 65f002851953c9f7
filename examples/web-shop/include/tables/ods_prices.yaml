kind: full
key: [product_id, starts_on]
columns:
  product_id: integer
  starts_on: date
  ends_on: date
  list_price: decimal(8,2)
