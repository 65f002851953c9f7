kind: zipper
description: Whether each store is open or closed, one row for each spell.
flow: store_status
key: [store_id]
columns:
  store_id: varchar(64)
  status: {type: varchar(16), required: true}
checks:
  - {expect: column_values_to_be_in_set, column: status, value_set: [open, closed], else: quarantine}
audits:
  - name: some store is open
    wrong_rows: >-
      SELECT 1
      FROM (SELECT COUNT(*) AS stores FROM dw_store_status WHERE end_date = '9999-12-31' AND status = 'open') AS trading
      WHERE stores = 0
    else: warn
