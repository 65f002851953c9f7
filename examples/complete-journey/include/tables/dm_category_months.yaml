kind: mart
description: Sales by month, department and category.
key: [month_start, department, product_category]
date_column: month_start
columns:
  product_category: varchar(64)
  revenue: decimal(18,2)
  discounts: decimal(18,2)
checks:
  - {expect: column_values_to_be_between, column: revenue, min_value: 0, else: block}
  - {expect: column_values_to_not_be_in_set, column: department, value_set: [(unknown)], mostly: 0.99, else: warn}
