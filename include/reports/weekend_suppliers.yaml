title: Weekend suppliers
description: The ten suppliers with the most weekend revenue.
