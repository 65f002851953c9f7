SELECT line_id
FROM {{ ref('dw_fact_lines') }}
WHERE placed_at IS NULL OR category IS NULL OR country IS NULL OR list_price IS NULL OR to_eur IS NULL
