title: Spending by income
description: Revenue and the average basket in each band of household income.
formats: {revenue: money, average_basket: money}
chart: {by: income, values: average_basket, limit: 13}
