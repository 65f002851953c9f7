title: Weekend products
description: The five products with the most weekend revenue.
