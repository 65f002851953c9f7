kind: dimension
description: Stores under the name on their latest sale.
key: [store_id]
checks:
  - {expect: column_values_to_not_be_null, column: store_name, else: warn}
