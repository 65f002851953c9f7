title: Half-year sales
description: Each product's first half, second half and whole year.
parameters:
  year:
    default: SELECT MAX(year) FROM dm_monthly_sales
formats: {first_half: money, second_half: money, full_year: money}
chart: {title: Revenue by product, by: product_id, values: [first_half, second_half], stacked: true}
