title: Anomalies
description: Odd things in the products and the sales, each with what to check next.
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
    # Findings that are in order, each with why. For example: {same_name/Tomatoes: loose and tinned}
    acknowledged: {}
    searches:
      - kind: same_name
        from: anomalies/namesakes.sql
        score: ratio
        subject: "{product_name}"
        explanation: >-
          {products} products are named {product_name}, at prices from {low_price} ({low_id}, from {low_supplier})
          to {high_price} ({high_id}, from {high_supplier}). Either a price is wrong, or they are different goods,
          which a report by name would add together.
        check_next: Compare both prices with the suppliers' lists. If the goods differ, give them different names.
      - kind: price_outlier
        from: anomalies/price_jumps.sql
        score: ratio
        key: "{product_id}/{start_date}"
        subject: "{product_name} ({product_id}) on {start_date}"
        explanation: The price of {product_name} ({product_id}) went from {old_price} to {price} on {start_date}.
        check_next: Ask whether the change was meant. Look for a slipped decimal point, or a new pack size.
      - kind: price_outlier
        from: anomalies/odd_prices.sql
        score: deviations
        key: "{product_id}/{price}"
        subject: "{product_name} ({product_id})"
        explanation: >-
          {product_name} ({product_id}) costs {price}, far outside the range of the other products. A typical one
          costs {typical:.2f}.
        check_next: Compare the price with the shelf label and the supplier's list.
      - kind: quantity_outlier
        from: anomalies/odd_quantities.sql
        score: ratio
        key: "{transaction_id}"
        subject: Sale {transaction_id}
        explanation: >-
          Sale {transaction_id}, in {store_name} ({store_id}) on {sale_date}, is for {quantity:,} of {product_name}
          ({product_id}). A typical sale of it is for {typical:.0f}.
        check_next: Look at the receipt. It is a bulk order, or a quantity that was mistyped at the till.
      - kind: repeated_sale
        from: anomalies/repeated_sales.sql
        score: copies
        key: "{first_id}/{last_id}"
        subject: Sale {first_id}
        explanation: >-
          {copies} sales, the first {first_id} and the last {last_id}, are each for {quantity:,} of {product_name}
          ({product_id}) to the same customer in {store_name} ({store_id}) on {sale_date}. {likeness}
        check_next: Look in the till's journal for a payment for each. If there is only one, void the others.
      - kind: unusual_store_day
        from: anomalies/store_days.sql
        daily: {id: store_id, name: store_name, day: sale_date, count: sales, everyone: The chain, threshold: 4}
        subject: "{store_name} ({store_id}), {days}"
        explanation: "{store_name} ({store_id}) had {sales:,} sales on {days}, where about {expected:,} were expected."
        check_next: >-
          If too few, ask whether it was closed, and whether its tills' sales reached the shop's database. If too
          many, look for a promotion, or for sales that were sent twice.
      - kind: unknown_key
        from: anomalies/unknown_products.sql
        score: sales
        key: product/{product_id}
        subject: Product {product_id}
        explanation: >-
          Product {product_id} is not in the product list, so its sales have no price and add no revenue. It has
          {sales:,} of them, from {first_sale} to {last_sale}.
        check_next: Add it to the product list, or correct the id on its sales. The revenue then follows by itself.
      - kind: unknown_key
        from: anomalies/unknown_customers.sql
        score: sales
        key: customer/{customer_id}
        subject: Customer {customer_id}
        explanation: >-
          Customer {customer_id} is not in the customer list, but is on {sales:,} of the sales from {first_sale} to
          {last_sale}.
        check_next: Add the customer to the list, or correct the id on those sales.
