tests:
  - name: an order fills in as it is paid and shipped
    days:
      - day: 2024-03-04
        given:
          ods_orders: [{id: 1, placed_at: 2024-03-04 11:45, paid_at: 2024-03-04 12:00}]
        expect: [{order_id: 1, line_count: 0, minutes_to_pay: 15, hours_to_ship: null}]
      - day: 2024-03-05
        given:
          ods_orders: [{id: 1, shipped_at: 2024-03-05 11:30}]
        expect: [{order_id: 1, line_count: 0, minutes_to_pay: 15, hours_to_ship: 23}]
