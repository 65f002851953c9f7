kind: full
key: [currency, day]
columns:
  currency: varchar(3)
  day: date
  to_eur: decimal(8,4)
