kind: mart
description: Sales by day, store, supplier and product.
key: [sale_date, store_id, supplier_id, product_id]
date_column: sale_date
columns:
  supplier_id: varchar(64)
  revenue: {type: "decimal(18,2)", description: Takings net of refunds.}
  quantity: {required: true, description: Units sold net of refunds.}
  sales: {required: true, description: The number of sales lines.}
  assumed_sales: {required: true}
  placeholder_sales: {required: true}
checks:
  - {expect: column_values_to_be_between, column: sales, min_value: 1, else: block}
  - {expect: column_values_to_be_between, column: revenue, min_value: 0, mostly: 0.95, else: warn}
