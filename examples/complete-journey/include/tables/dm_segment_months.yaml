kind: mart
description: Spending by month, age and income. A household counts as it was on its last shopping day of the month.
key: [month_start, age, income]
columns:
  revenue: decimal(18,2)
checks:
  - {expect: column_values_to_be_between, column: households, min_value: 1, else: block}
audits:
  - name: the segments hold each household's spending once
    wrong_rows: >-
      SELECT 1
      FROM (SELECT SUM(revenue) AS revenue FROM dm_segment_months) AS segments
      CROSS JOIN (SELECT SUM(revenue) AS revenue FROM dm_household_months) AS households
      WHERE segments.revenue <> households.revenue
