kind: mart
description: Sales and baskets by day and store.
key: [sale_date, store_id]
date_column: sale_date
columns:
  revenue: decimal(18,2)
  discounts: decimal(18,2)
checks:
  - {expect: column_values_to_be_between, column: revenue, min_value: 0, else: block}
  - {expect: column_pair_values_a_to_be_greater_than_b, column_A: sales, column_B: baskets, or_equal: true, else: block}
