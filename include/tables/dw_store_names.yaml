kind: dimension
description: The names that each store's tills used in each month. Keeps dw_dim_store from reading every sale.
date_column: month_start
