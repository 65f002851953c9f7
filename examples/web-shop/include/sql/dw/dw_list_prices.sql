SELECT product_id, starts_on, ends_on, list_price
FROM ods_prices
