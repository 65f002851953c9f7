WITH shoppers AS (
    SELECT DISTINCT household_id
    FROM dw_fact_sales
),

-- The filter drops the placeholder, and versions that were replaced on the day that they began.
versions AS (
    SELECT
        household_id,
        age,
        income,
        home_ownership,
        marital_status,
        household_size,
        household_comp,
        kids_count,
        start_date,
        LAG(start_date) OVER (PARTITION BY household_id ORDER BY start_date) AS previous_start,
        LEAD(start_date) OVER (PARTITION BY household_id ORDER BY start_date) AS next_start
    FROM dw_demographics
    WHERE start_date <= end_date
)

-- As for a fact's masters, the first version also serves before its time, and a deleted one after it.
SELECT
    shoppers.household_id,
    CASE
        WHEN versions.previous_start IS NULL THEN CAST('1900-01-01' AS DATE)
        ELSE versions.start_date
    END AS start_date,
    COALESCE(CAST(versions.next_start - INTERVAL 1 DAY AS DATE), CAST('9999-12-31' AS DATE)) AS end_date,
    versions.household_id IS NOT NULL AS has_demographics,
    COALESCE(versions.age, '(not stated)') AS age,
    COALESCE(versions.income, '(not stated)') AS income,
    versions.home_ownership,
    versions.marital_status,
    versions.household_size,
    versions.household_comp,
    versions.kids_count
FROM shoppers
LEFT JOIN versions ON versions.household_id = shoppers.household_id
