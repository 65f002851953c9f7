tests:
  - name: every shopper has a row for every date, with or without demographics
    given:
      dw_fact_sales:
        - {household_id: 1}
        - {household_id: 2}
      dw_demographics: |
        household_id, start_date, income
        1,            2017-01-01, 35-49K
        1,            2017-07-01, 50-74K
    expect: |
      household_id, start_date, end_date,   income,       has_demographics
      1,            1900-01-01, 2017-06-30, 35-49K,       true
      1,            2017-07-01, 9999-12-31, 50-74K,       true
      2,            1900-01-01, 9999-12-31, (not stated), false
