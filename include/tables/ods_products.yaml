kind: zipper
description: Products with their supplier and price, one row for each version.
source: products
history: dw_dim_product
key: [product_id]
columns:
  product_id: varchar(64)
  product_name: text
  supplier_id: {type: varchar(64), description: Who supplies the product.}
  supplier_name: text
  price: {type: "decimal(12,2)", description: The shelf price of one unit.}
checks:
  - {expect: column_values_to_not_be_null, column: price, else: quarantine}
  - {expect: column_values_to_be_between, column: price, min_value: 0, else: quarantine}
  - {expect: column_values_to_not_be_null, column: supplier_id, else: warn}
  - {expect: column_values_to_be_unique, column: product_name, else: warn}
