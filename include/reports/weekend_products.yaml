title: Weekend products
description: The five products with the most weekend revenue.
formats: {revenue: money}
chart: {title: Weekend revenue by product, by: product_id, values: revenue}
