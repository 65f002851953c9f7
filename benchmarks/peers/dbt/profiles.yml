goods:
  target: bench
  outputs:
    bench: {type: duckdb, path: warehouse.duckdb}
