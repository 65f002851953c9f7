name: goods
profile: goods
flags:
  send_anonymous_usage_stats: false
