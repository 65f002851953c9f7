SELECT
    basket_id,
    product_id,
    transaction_timestamp AS sold_at,
    household_id,
    store_id,
    quantity,
    sales_value,
    retail_disc,
    coupon_disc,
    coupon_match_disc
FROM ods_transactions_current
