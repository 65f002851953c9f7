kind: incremental
description: Every version of every line on a receipt.
source: transactions
key: [basket_id, product_id]
# The timestamps carry no zone and are in UTC. Read as shop time, the evening's sales would fall on the next day.
timezone: UTC
columns:
  basket_id: {type: integer, description: One receipt.}
  product_id: integer
  household_id: {type: integer, description: The household that bought.}
  store_id: integer
  quantity: {type: integer, description: Units bought.}
  sales_value: {type: "decimal(10,2)", description: What the retailer received for the line in dollars.}
  retail_disc: decimal(10,2)
  coupon_disc: decimal(10,2)
  coupon_match_disc: decimal(10,2)
  week: integer
  transaction_timestamp: timestamp
checks:
  - {expect: column_values_to_not_be_null, column: sales_value, else: quarantine}
  - {expect: column_values_to_be_between, column: week, min_value: 1, max_value: 53, else: warn}
