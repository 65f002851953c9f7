kind: incremental
description: Every version of every sales line that the tills have recorded.
source: transactions
key: [transaction_id]
cursor: transaction_id
columns:
  transaction_id: integer
  product_id: varchar(64)
  customer_id: varchar(64)
  store_id: varchar(64)
  store_name: varchar(255)
  time_id: text
  t_date: date or timestamp
  quantity: integer
checks:
  - {expect: column_values_to_not_be_null, column: store_name, mostly: 0.99, else: warn}
