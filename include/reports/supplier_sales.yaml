title: Supplier sales
description: Revenue by supplier, product, quarter and month.
