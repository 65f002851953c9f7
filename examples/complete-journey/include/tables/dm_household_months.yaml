kind: mart
description: Each household's spending and baskets by month.
key: [month_start, household_id]
date_column: month_start
columns:
  revenue: decimal(18,2)
checks:
  - {expect: column_values_to_be_between, column: baskets, min_value: 1, else: block}
  - {expect: column_mean_to_be_between, column: revenue, min_value: 10, max_value: 1000, else: warn}
