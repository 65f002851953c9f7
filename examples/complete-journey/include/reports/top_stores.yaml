title: Top stores
description: The ten stores with the most revenue in a month.
parameters:
  year:
    default: SELECT YEAR(MAX(sale_date)) FROM dm_store_days
  month:
    default: SELECT MONTH(MAX(sale_date)) FROM dm_store_days WHERE YEAR(sale_date) = :year
    minimum: 1
    maximum: 12
formats: {revenue: money}
chart: {by: store_id, values: revenue}
