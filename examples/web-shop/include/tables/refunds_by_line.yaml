kind: view
description: One row for each order line that has been refunded, in whole or in parts.
