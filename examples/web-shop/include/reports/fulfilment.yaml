title: Fulfilment
description: How far each month's orders have come.
chart: {by: month, values: shipped}
