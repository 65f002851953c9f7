kind: fact
description: One row for each product in a basket, in the department and category that it had when it was sold.
key: [basket_id, product_id]
stream: dw/clean_sales.sql
event_time: sold_at
date_column: sale_date
# Demographics are no master here: most households have none, and their sales wait for nothing. See dw_dim_household.
enrich:
  - {master: dw_dim_product, by: product_id, take: [department, product_category]}
checks:
  - {expect: column_values_to_not_be_null, column: store_id, else: quarantine}
  - {expect: column_values_to_not_be_null, column: household_id, else: quarantine}
  - {expect: column_values_to_be_between, column: sales_value, min_value: 0, max_value: 10000, else: quarantine}
  # Some lines with no quantity carry money or a coupon, so they are kept.
  - {expect: column_values_to_be_between, column: quantity, min_value: 1, mostly: 0.99, else: warn}
