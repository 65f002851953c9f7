kind: dimension
description: Every second of a day.
key: [time_key]
