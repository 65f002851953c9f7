# `meshmart test` runs these. Times are in Berlin.
given:
  ods_products: [{id: 1, category: Tea}]
  dw_list_prices: [{product_id: 1, starts_on: 2024-01-01, list_price: 12.00}]
  dw_rates: |
    currency, day,        to_eur
    GBP,      2024-03-01, 1.20
    GBP,      2024-03-04, 1.25
  # A guest's order, on a Sunday.
  ods_orders: [{id: 1, currency: GBP, placed_at: 2024-03-03 23:30}]
  ods_order_lines: [{id: 1, order_id: 1, product_id: 1, quantity: 3, unit_price: 10.00}]
tests:
  - name: Friday's rate holds over the weekend
    expect:
      - {line_id: 1, order_date: 2024-03-03, country: (none), net_eur: 36.00, discount_eur: 7.20}

  - name: a later refund lowers the line, at the rate of its order
    days:
      - day: 2024-03-03
        expect: [{line_id: 1, net_eur: 36.00}]
      - day: 2024-03-10
        given:
          ods_refunds: [{line_id: 1, amount: 4.00}, {line_id: 1, amount: 6.00}]
        expect: [{line_id: 1, net_eur: 24.00}]
