title: Departments and categories
description: Each department's revenue and discounts, then its categories.
formats: {revenue: money, discounts: money}
drill_down: [department, product_category]
chart: {values: revenue}
