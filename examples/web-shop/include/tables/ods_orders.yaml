kind: incremental
key: [id]
columns:
  id: integer
  customer_id: integer
  currency: varchar(3)
  placed_at: timestamp
  paid_at: timestamp
  shipped_at: timestamp
