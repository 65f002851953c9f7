title: Half-year sales
description: Each product's first half, second half and whole year.
parameters:
  year:
    default: SELECT MAX(year) FROM dm_monthly_sales
