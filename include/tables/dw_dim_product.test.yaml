tests:
  - name: a day that is loaded late moves the start of a price back
    days:
      - day: 2024-03-01
        given:
          ods_products: [{product_id: "001", product_name: Tea, price: 2.50}]
      # The source has had the new price since the 2nd, whose read is missing so far.
      - day: 2024-03-03
        expect: |
          product_id, price, start_date, end_date
          001,        2.50,  2024-03-01, 2024-03-02
          001,        3.00,  2024-03-03, 9999-12-31
      - day: 2024-03-02
        given:
          ods_products: [{product_id: "001", price: 3.00}]
        expect: |
          product_id, product_name, price, start_date, end_date
          001,        Tea,          2.50,  2024-03-01, 2024-03-01
          001,        Tea,          3.00,  2024-03-02, 9999-12-31
