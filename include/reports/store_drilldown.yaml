title: Store drill-down
description: Each store by quarter, with the quarter's months under it.
