gateways:
  bench:
    connection: {type: duckdb, database: warehouse.duckdb}
default_gateway: bench
model_defaults: {dialect: duckdb}
disable_anonymized_analytics: true
