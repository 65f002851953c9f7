kind: mart
description: Sales by month, store, supplier and product, weekends apart from weekdays.
key: [month_start, is_weekend, store_id, supplier_id, product_id]
date_column: month_start
columns:
  revenue: {type: "decimal(18,2)", description: Takings net of refunds.}
  quantity: {required: true, description: Units sold net of refunds.}
  sales: {required: true, description: The number of sales lines.}
  assumed_sales: {required: true}
  placeholder_sales: {required: true}
checks:
  - {expect: column_values_to_be_between, column: sales, min_value: 1, else: block}
