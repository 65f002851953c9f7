title: Top stores
description: The three stores with the most revenue in a month.
parameters:
  year:
    default: SELECT MAX(year) FROM dm_monthly_sales
  month:
    default: SELECT MAX(month) FROM dm_monthly_sales WHERE year = :year
    minimum: 1
    maximum: 12
formats: {revenue: money}
chart: {by: store_id, values: revenue}
