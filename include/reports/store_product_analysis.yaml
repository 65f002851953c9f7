title: Store and product analysis
description: The materialised view, by store name and then product name.
