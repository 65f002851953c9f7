snapshots:
  - name: dw_dim_customer
    relation: source('shop', 'customers')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at, dbt_valid_to_current: "TIMESTAMP '9999-12-31'"}
  - name: dw_dim_product
    relation: source('shop', 'products')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at, dbt_valid_to_current: "TIMESTAMP '9999-12-31'"}
