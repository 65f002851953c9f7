title: Anomalies
description: Odd things in the products and the sales, each with its explanation.
flow: sales_mining
parameters:
  last_day:
    type: date
    # A sale dated in the future must not move the period. The shop's date may be a day ahead of the server's.
    default: SELECT MAX(sale_date) FROM dm_daily_sales WHERE sale_date <= CURRENT_DATE + INTERVAL 1 DAY
  first_day:
    type: date
    default: SELECT CAST(CAST(:last_day AS DATE) - INTERVAL 364 DAY AS DATE)
analysis:
  anomalies:
    rows_per_search: 20
    scope: >-
      Searched {sales:,} sales from {first_sale} to {last_sale}, of which {assumed_sales:,} are assumed and
      {placeholder_sales:,} on a placeholder, and today's products.
    searches:
      - kind: same_name
        from: namesakes
        score: ratio
        subject: "{product_name}"
        explanation: >-
          {products} products are named {product_name}, at prices from {low_price} ({low_id}, from {low_supplier})
          to {high_price} ({high_id}, from {high_supplier}). Either a price is wrong, or they are different goods,
          which a report by name would add together.
      - kind: price_outlier
        from: price_jumps
        score: ratio
        subject: "{product_id} on {start_date}"
        explanation: The price of {product_name} ({product_id}) went from {old_price} to {price} on {start_date}.
      - kind: price_outlier
        from: odd_prices
        score: deviations
        subject: "{product_id}"
        explanation: >-
          {product_name} ({product_id}) costs {price}, far outside the range of the other products. A typical one
          costs {typical:.2f}.
      - kind: quantity_outlier
        from: odd_quantities
        score: ratio
        subject: Sale {transaction_id}
        explanation: >-
          Sale {transaction_id}, in store {store_id} on {sale_date}, is for {quantity:,} of {product_name}
          ({product_id}). A typical sale of it is for {typical:.0f}.
      - kind: repeated_sale
        from: repeated_sales
        score: copies
        subject: Sale {first_id}
        explanation: >-
          {copies} sales, the first {first_id} and the last {last_id}, are each for {quantity:,} of {product_id} to
          the same customer in store {store_id} on {sale_date}. {likeness}
      - kind: unusual_store_day
        from: store_days
        daily: {id: store_id, name: store_name, day: sale_date, count: sales, everyone: The chain, threshold: 4}
        subject: "{store_id} on {days}"
        explanation: "{store_name} ({store_id}) had {sales:,} sales on {days}, where about {expected:,} were expected."
      - kind: unknown_key
        from: unknown_products
        score: sales
        subject: Product {product_id}
        explanation: >-
          Product {product_id} is not in the product list, so its sales have no price and add no revenue. It has
          {sales:,} of them, from {first_sale} to {last_sale}.
      - kind: unknown_key
        from: unknown_customers
        score: sales
        subject: Customer {customer_id}
        explanation: >-
          Customer {customer_id} is not in the customer list, but is on {sales:,} of the sales from {first_sale} to
          {last_sale}.
