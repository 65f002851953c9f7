title: Sales roll-up
description: Revenue by store, supplier and product, with subtotals.
formats: {revenue: money}
drill_down: [store_id, supplier_id, product_id]
chart: {values: revenue}
