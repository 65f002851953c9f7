# `meshmart test` runs these. Times are in New York, although the source's are in UTC.
defaults:
  ods_transactions: {store_id: 7, household_id: 1, retail_disc: 0, coupon_disc: 0, coupon_match_disc: 0}
tests:
  - name: a late evening's basket counts once, on its own day
    given:
      ods_transactions: |
        basket_id, product_id, transaction_timestamp, sales_value, coupon_disc
        1,         10,         2017-06-01 23:30,      1.10,        0.25
        1,         11,         2017-06-01 23:30,      2.20,        0
        2,         10,         2017-06-02 00:10,      1.10,        0
    expect: |
      sale_date,  store_id, revenue, discounts, baskets, sales
      2017-06-01, 7,        3.30,    0.25,      1,       2
      2017-06-02, 7,        1.10,    0.00,      1,       1
