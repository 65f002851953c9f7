kind: mart
key: [order_date, category, country]
date_column: order_date
