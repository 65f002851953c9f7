kind: dimension
description: A visitor's clicks with no pause of over 30 minutes between them. A session belongs to the day it began.
key: [visitor_id, started_at]
checks:
  - {expect: column_values_to_be_between, column: clicks, max_value: 1000, else: warn}
audits:
  - name: each click is in one session
    wrong_rows: >-
      SELECT 1
      FROM (SELECT COUNT(*) AS clicks FROM dw_fact_clicks) AS logged
      CROSS JOIN (SELECT COALESCE(SUM(clicks), 0) AS clicks FROM dw_sessions) AS grouped
      WHERE logged.clicks <> grouped.clicks
