sources:
  - name: shop
    tables:
      - {name: customers, data_tests: [is_key: {arguments: {columns: [id]}}]}
      - {name: products, data_tests: [is_key: {arguments: {columns: [id]}}]}
      - {name: prices, data_tests: [is_key: {arguments: {columns: [product_id, starts_on]}}]}
      - {name: rates, data_tests: [is_key: {arguments: {columns: [currency, day]}}]}
      - {name: orders, data_tests: [is_key: {arguments: {columns: [id]}}]}
      - {name: order_lines, data_tests: [is_key: {arguments: {columns: [id]}}]}
      - {name: refunds, data_tests: [is_key: {arguments: {columns: [id]}}]}

models:
  - {name: dw_fact_lines, data_tests: [is_key: {arguments: {columns: [line_id]}}]}
  - {name: dw_fact_orders, data_tests: [is_key: {arguments: {columns: [order_id]}}]}
  - {name: dm_revenue_days, data_tests: [is_key: {arguments: {columns: [order_date, category, country]}}]}
  - {name: dm_fulfilment_days, data_tests: [is_key: {arguments: {columns: [order_date]}}]}
