kind: fact
description: One row for each sales line, at the price that held when it was sold. A refund has a negative quantity.
key: [transaction_id]
stream: dw/clean_sales.sql
event_time: sold_at
date_column: sale_date
enrich:
  - {master: dw_dim_product, by: product_id, take: [price, supplier_id]}
  - {master: dw_dim_customer, by: customer_id}
measures:
  total_sale: quantity * price
columns:
  store_id: varchar(64)
  store_name: varchar(255)
  product_id: varchar(64)
  total_sale: {type: "decimal(18,2)", description: The quantity times the price that held at the sale.}
  sale_date: {description: The business date of the sale.}
  is_assumed: {description: Whether it is uncertain which version of a master held.}
  is_placeholder: {description: Whether the product or the customer is still unknown.}
checks:
  - {expect: column_values_to_not_be_null, column: quantity, else: quarantine}
  - {expect: column_values_to_not_be_null, column: store_id, else: quarantine}
  - {expect: column_values_to_not_be_in_set, column: quantity, value_set: [0], else: warn}
  - {expect: column_values_to_not_be_null, column: total_sale, else: warn}
