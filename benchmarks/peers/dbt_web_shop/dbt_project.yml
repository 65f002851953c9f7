name: web_shop
profile: web_shop
flags:
  send_anonymous_usage_stats: false
models:
  +materialized: table
