kind: dimension
description: The price list, by its own periods.
key: [product_id, starts_on]
valid: {from: starts_on, through: ends_on}
