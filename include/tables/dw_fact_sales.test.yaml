# `meshmart test` runs these. docs/guides/testing.md explains the fields.
defaults:
  ods_transactions: {product_id: P1, customer_id: C1, store_id: S1, quantity: 1}
given:
  ods_customers: [{customer_id: C1}]
  ods_products: [{product_id: P1, price: 2.50}]
tests:
  - name: a sale keeps the price of its day, also when it arrives late
    days:
      - day: 2024-03-01
        given:
          ods_transactions: [{transaction_id: 1, t_date: 2024-03-01, quantity: 2}]
      - day: 2024-03-02
        given:
          ods_products: [{product_id: P1, price: 3.00}]
          ods_transactions: |
            transaction_id, t_date,     quantity
            2,              2024-03-02, 2
            3,              2024-03-01, 4
    expect: |
      transaction_id, price, total_sale
      1,              2.50,  5.00
      2,              3.00,  6.00
      3,              2.50,  10.00

  - name: a voided sale goes, and one without a store is quarantined
    days:
      - day: 2024-03-01
        given:
          ods_transactions: |
            transaction_id, t_date,     store_id
            1,              2024-03-01, " S1 "
            2,              2024-03-01, S1
            3,              2024-03-01, ""
      - day: 2024-03-02
        deleted:
          ods_transactions: [{transaction_id: 2}]
    expect: [{transaction_id: 1, store_id: S1}]
    quarantined:
      dw_fact_sales: [{transaction_id: 3, _reason: store_id}]
