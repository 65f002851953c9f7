kind: dimension
description: >-
  Every household that has shopped, with its demographics over time. Each sale meets exactly one row,
  by household_id and sale_date BETWEEN start_date AND end_date.
key: [household_id, start_date]
columns:
  age: varchar(16)
  income: varchar(16)
checks:
  - {expect: column_pair_values_a_to_be_greater_than_b, column_A: end_date, column_B: start_date, or_equal: true}
