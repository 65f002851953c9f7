title: Weekend suppliers
description: The ten suppliers with the most weekend revenue.
formats: {revenue: money}
chart: {title: Weekend revenue by supplier, by: supplier_id, values: revenue}
