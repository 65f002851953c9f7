kind: incremental
key: [id]
columns:
  id: integer
  line_id: integer
  amount: {type: "decimal(8,2)", description: What was paid back in the order's currency.}
