kind: fact
description: One row for each order line, in euros at the rate of the order's day, net of its refunds.
key: [line_id]
stream: dw/lines.sql
event_time: placed_at
date_column: order_date
enrich:
  - {master: dw_dim_product, by: product_id, take: [category]}
  - {master: dw_dim_customer, by: customer_id, take: [country], optional: true}
  - {master: dw_list_prices, by: product_id, take: [list_price]}
  - {master: dw_rates, by: currency, take: [to_eur]}
measures:
  net_eur: ROUND((quantity * unit_price - refunded) * to_eur, 2)
  discount_eur: ROUND(quantity * (list_price - unit_price) * to_eur, 2)
columns:
  order_date: {description: The business date on which the order was placed.}
  net_eur: {description: The line's amount less its refunds in euros.}
  discount_eur: {description: How far the line was below its list price in euros.}
