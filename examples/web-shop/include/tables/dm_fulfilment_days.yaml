kind: mart
key: [order_date]
date_column: order_date
