title: Store drill-down
description: Each store's revenue, then its quarters, then their months.
formats: {revenue: money, year: year, quarter: quarter, month: month}
drill_down: [store_id, [year, quarter], month]
chart: {values: revenue}
