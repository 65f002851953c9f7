WITH digits AS (
    SELECT 0 AS digit UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4
    UNION ALL SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9
),

sixty AS (
    SELECT tens.digit * 10 + ones.digit AS n
    FROM digits AS tens
    CROSS JOIN digits AS ones
    WHERE tens.digit < 6
)

SELECT
    hours.n * 10000 + minutes.n * 100 + seconds.n AS time_key,
    hours.n AS hour,
    minutes.n AS minute,
    seconds.n AS second
FROM sixty AS hours
CROSS JOIN sixty AS minutes
CROSS JOIN sixty AS seconds
WHERE hours.n < 24
