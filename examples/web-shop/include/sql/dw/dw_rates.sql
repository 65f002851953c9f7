SELECT currency, day, to_eur
FROM ods_rates
