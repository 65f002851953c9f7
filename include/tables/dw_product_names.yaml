kind: dimension
description: Every product that was ever listed, under its latest name.
key: [product_id]
