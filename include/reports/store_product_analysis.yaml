title: Store and product analysis
description: What each store has sold of each product, by store name and then product name.
formats: {revenue: money}
chart: {by: store_id, values: revenue}
