title: Weekdays and weekends
description: Each month's revenue, weekends apart from weekdays.
formats: {weekday_revenue: money, weekend_revenue: money}
chart: {by: [year, month], values: [weekday_revenue, weekend_revenue], stacked: true}
