title: Sales roll-up
description: Revenue by store, supplier and product, with subtotals.
