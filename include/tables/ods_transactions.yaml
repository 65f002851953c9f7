kind: incremental
description: Every version of every sales line that the tills have recorded.
source: transactions
key: [transaction_id]
cursor: transaction_id
columns:
  transaction_id: {type: integer, description: The till's number for the sales line.}
  product_id: varchar(64)
  customer_id: varchar(64)
  store_id: varchar(64)
  store_name: varchar(255)
  time_id: text
  t_date: {type: date or timestamp, description: When the sale was made.}
  quantity: {type: integer, description: Units sold. A refund is negative.}
checks:
  - {expect: column_values_to_not_be_null, column: store_name, mostly: 0.99, else: warn}
