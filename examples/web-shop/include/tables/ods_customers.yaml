kind: zipper
key: [id]
history: dw_dim_customer
columns:
  id: integer
  email: {type: text, personal: true}
  country: varchar(8)
