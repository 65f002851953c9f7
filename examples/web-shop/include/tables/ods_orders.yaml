kind: incremental
key: [id]
columns:
  id: integer
  customer_id: {type: integer, description: NULL for a guest.}
  currency: varchar(3)
  placed_at: {type: timestamp, description: When the order was placed.}
  paid_at: timestamp
  shipped_at: timestamp
