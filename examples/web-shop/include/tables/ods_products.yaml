kind: zipper
key: [id]
history: dw_dim_product
columns:
  id: integer
  name: text
  category: varchar(64)
