title: Store and product sales
description: Revenue by store and product.
