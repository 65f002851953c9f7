kind: zipper
description: Products with their department and category, one row for each version.
source: products
history: dw_dim_product
key: [product_id]
columns:
  product_id: integer
  manufacturer_id: integer
  department: {type: varchar(64), description: The broadest grouping of products.}
  brand: {type: varchar(16), description: National or Private for the retailer's own.}
  product_category: varchar(64)
  product_type: varchar(64)
  package_size: varchar(32)
checks:
  - {expect: column_values_to_not_be_null, column: department, else: quarantine}
  - {expect: column_values_to_be_in_set, column: brand, value_set: [National, Private], else: warn}
  - {expect: column_values_to_not_be_null, column: product_category, mostly: 0.99, else: warn}
