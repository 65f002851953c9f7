kind: calendar
covers: [dw_fact_lines]
