kind: mart
description: Revenue by day, category and country.
key: [order_date, category, country]
date_column: order_date
columns:
  line_count: {description: The number of order lines.}
  net_eur: {description: Revenue in euros net of refunds.}
