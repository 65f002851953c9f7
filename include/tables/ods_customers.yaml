kind: zipper
description: Customers, one row for each version.
source: customers
history: dw_dim_customer
key: [customer_id]
columns:
  customer_id: varchar(64)
  customer_name: {type: text, personal: true}
checks:
  - {expect: column_values_to_not_be_null, column: customer_name, else: warn}
