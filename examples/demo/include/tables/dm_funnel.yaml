kind: mart
description: How many of each day's sessions got at least as far as a product, the cart and a purchase.
key: [session_date]
checks:
  - {expect: column_pair_values_a_to_be_greater_than_b, column_A: sessions, column_B: reached_product, or_equal: true}
  - {expect: column_values_to_be_between, column: reached_purchase, min_value: 1, mostly: 0.8, else: warn}
