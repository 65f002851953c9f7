title: Weekend forecast
description: The ten suppliers with the most revenue expected on the weekend after the latest sales.
flow: sales_mining
formats: {forecast: money, low: money, high: money, usually_off_by: money}
chart: {title: Expected revenue with its interval, by: supplier_id, values: forecast, interval: [low, high]}
parameters:
  last_day:
    type: date
    # A sale dated in the future must not move the period. The shop's date may be a day ahead of the server's.
    default: SELECT MAX(sale_date) FROM dm_daily_sales WHERE sale_date <= CURRENT_DATE + INTERVAL 1 DAY
  first_day:
    type: date
    default: SELECT CAST(CAST(:last_day AS DATE) - INTERVAL 729 DAY AS DATE)
analysis:
  forecast:
    day: calendar_date
    is_weekend: is_weekend
    id: supplier_id
    name: supplier_name
    amount: revenue
    totals: [sales, assumed_sales, placeholder_sales]
    top: 10
    interval: 80
