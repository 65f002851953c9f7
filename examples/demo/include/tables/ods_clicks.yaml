kind: incremental
description: The web shop's log, one row for each click. It comes as one file a day, clicks/YYYY-MM-DD.csv.
connection: web
flow: events_daily
exports: changes
key: [visitor_id, clicked_at, page, action]
columns:
  visitor_id: {type: varchar(64), personal: true}
  clicked_at: timestamp
  page: varchar(255)
  product_id: varchar(64)
  action: varchar(16)
checks:
  - {expect: column_values_to_be_in_set, column: action, value_set: [view, add_to_cart, purchase], else: quarantine}
  - {expect: column_values_to_match_regex, column: page, regex: ^/, else: warn}
