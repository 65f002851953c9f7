kind: calendar
description: Every day of each year that has sales, with weekends and public holidays.
covers: [dw_fact_sales]
