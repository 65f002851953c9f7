web_shop:
  target: bench
  outputs:
    bench: {type: duckdb, path: warehouse.duckdb, threads: 2, settings: {TimeZone: UTC}}
