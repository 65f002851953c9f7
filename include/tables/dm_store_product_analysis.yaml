kind: mart
description: The materialised view of revenue by store and product, over all time.
key: [store_id, product_id]
checks:
  - {expect: column_values_to_not_be_null, column: product_name, else: warn}
