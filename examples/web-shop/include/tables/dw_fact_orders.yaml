kind: fact
description: One row for each order, which fills in as the order is paid and shipped.
key: [order_id]
stream: dw/orders.sql
event_time: placed_at
date_column: order_date
measures:
  minutes_to_pay: TIMESTAMPDIFF(MINUTE, placed_at, paid_at)
  hours_to_ship: TIMESTAMPDIFF(HOUR, paid_at, shipped_at)
columns:
  minutes_to_pay: {description: From placing to payment. NULL until it is paid.}
  hours_to_ship: {description: From payment to shipping. NULL until it is shipped.}
