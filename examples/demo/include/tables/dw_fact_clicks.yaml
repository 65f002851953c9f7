kind: fact
description: One row for each click, on the shop's day on which it happened.
key: [visitor_id, clicked_at, page, action]
stream: dw/clean_clicks.sql
event_time: clicked_at
date_column: click_date
columns:
  product_id: varchar(64)
audits:
  - name: what is put in the cart is a product
    wrong_rows: SELECT 1 FROM dw_fact_clicks WHERE action = 'add_to_cart' AND product_id IS NULL
    else: warn
