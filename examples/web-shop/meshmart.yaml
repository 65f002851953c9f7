# An invented web shop. docs/guides/web-shop.md explains each of its recipes.
timezone: Europe/Berlin
currency: EUR
holidays: DE
sources: {main: exports}
