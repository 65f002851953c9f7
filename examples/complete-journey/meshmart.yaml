# The Complete Journey: a year of grocery sales to 2,469 households.
# The data's own week numbers turn at midnight in New York, in summer and in winter.
timezone: America/New_York
currency: USD
holidays: US
sources: {main: exports}
