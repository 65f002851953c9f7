kind: zipper
description: What is known of about a third of the households, one row for each version.
source: demographics
history: dw_demographics
key: [household_id]
columns:
  household_id: integer
  age: varchar(16)
  income: varchar(16)
  home_ownership: varchar(32)
  marital_status: varchar(16)
  household_size: varchar(8)
  household_comp: varchar(32)
  kids_count: varchar(8)
checks:
  - {expect: column_values_to_be_in_set, column: age, value_set: [19-24, 25-34, 35-44, 45-54, 55-64, 65+], else: quarantine}
  - {expect: column_values_to_not_be_null, column: income, else: warn}
