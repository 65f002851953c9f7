kind: zipper
description: Products with their supplier and price, one row for each version.
source: products
history: dw_dim_product
key: [product_id]
columns:
  product_id: varchar(64)
  product_name: text
  supplier_id: varchar(64)
  supplier_name: text
  price: decimal(12,2)
checks:
  - {expect: column_values_to_not_be_null, column: price, else: quarantine}
  - {expect: column_values_to_be_between, column: price, min_value: 0, else: quarantine}
  - {expect: column_values_to_not_be_null, column: supplier_id, else: warn}
  - {expect: column_values_to_be_unique, column: product_name, else: warn}
