title: Store and product sales
description: Revenue by store and product.
formats: {revenue: money}
chart: {by: product_id, values: revenue}
