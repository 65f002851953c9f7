kind: dimension
description: Suppliers under their latest name.
key: [supplier_id]
