kind: dimension
description: The names that each store's tills used on each day. Keeps dw_dim_store from reading every sale.
date_column: sale_date
