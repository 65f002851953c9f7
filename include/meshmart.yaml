# The METRO cash-and-carry warehouse. docs/reference/declarations.md describes every setting.
timezone: Pacific/Auckland
currency: NZD
holidays: NZ
