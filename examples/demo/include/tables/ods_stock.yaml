kind: full
description: The units of each product that each store has on hand.
flow: inventory_sync
serve: true
key: [store_id, product_id]
columns:
  store_id: varchar(64)
  product_id: varchar(64)
  units_on_hand: {type: integer, required: true}
checks:
  - {expect: column_values_to_be_between, column: units_on_hand, min_value: 0, else: quarantine}
  # A stock system that has lost its counts reports zeros, and the web shop would then sell nothing.
  - {expect: column_max_to_be_between, column: units_on_hand, min_value: 1, else: block}
