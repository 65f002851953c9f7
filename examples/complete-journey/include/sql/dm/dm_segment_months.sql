SELECT
    spending.month_start,
    household.age,
    household.income,
    COUNT(*) AS households,
    SUM(spending.revenue) AS revenue,
    SUM(spending.baskets) AS baskets
FROM dm_household_months AS spending
INNER JOIN dw_dim_household AS household
    ON household.household_id = spending.household_id
    AND spending.last_sale_date BETWEEN household.start_date AND household.end_date
GROUP BY spending.month_start, household.age, household.income
