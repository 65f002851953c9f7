title: Supplier sales
description: Revenue by supplier, product, quarter and month.
formats: {revenue: money, year: year, quarter: quarter, month: month}
chart: {kind: line, title: Revenue of all suppliers by month, by: [year, month], values: revenue}
