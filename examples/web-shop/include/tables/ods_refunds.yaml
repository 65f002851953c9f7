kind: incremental
key: [id]
columns:
  id: integer
  line_id: integer
  amount: decimal(8,2)
