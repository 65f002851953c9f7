kind: full
key: [currency, day]
columns:
  currency: varchar(3)
  day: date
  to_eur: {type: "decimal(8,4)", description: Euros for one unit of the currency.}
