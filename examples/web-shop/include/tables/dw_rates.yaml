kind: dimension
description: Euros for one unit of a currency. Friday's rate holds over the weekend.
key: [currency, day]
valid: {from: day}
