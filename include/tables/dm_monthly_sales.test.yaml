tests:
  - name: weekends are summed apart from weekdays
    given:
      # The 1st of March 2024 was a Friday.
      dm_daily_sales: |
        sale_date,  store_id, supplier_id, product_id, revenue
        2024-03-01, S1,       A,           P1,         0.10
        2024-03-02, S1,       A,           P1,         0.20
        2024-03-03, S1,       A,           P1,         0.10
        2024-04-01, S1,       A,           P1,         7.00
    expect: |
      month_start, is_weekend, revenue
      2024-03-01,  false,      0.10
      2024-03-01,  true,       0.30
      2024-04-01,  false,      7.00
