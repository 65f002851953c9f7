title: Revenue by country
description: Net of refunds. Guests' orders are under (none).
formats: {net_eur: money, discount_eur: money}
chart: {by: country, values: net_eur}
