kind: mart
description: Sales by store and product over all time. Apart from the names, so that a new name sums nothing again.
key: [store_id, product_id]
columns:
  revenue: decimal(18,2)
