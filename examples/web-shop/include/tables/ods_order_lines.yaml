kind: incremental
key: [id]
columns:
  id: integer
  order_id: integer
  product_id: integer
  quantity: {type: integer, description: Units ordered.}
  unit_price: {type: "decimal(8,2)", description: What one unit cost in the order's currency.}
