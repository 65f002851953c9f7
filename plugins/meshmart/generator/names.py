"""Invented names. Each follows from its row's number, so no master table has to be held in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_STYLES = (
    "Classic", "Organic", "Smoked", "Golden", "Wild", "Farmhouse", "Spiced", "Roasted", "Premium", "Everyday",
    "Harvest",
)  # fmt: skip
_GOODS = (
    "Almonds", "Rice", "Cheddar", "Coffee", "Salmon", "Honey", "Lentils", "Olives", "Oats", "Tea", "Peppers", "Butter",
    "Noodles", "Apricots", "Crackers", "Mustard", "Yoghurt", "Walnuts", "Beans", "Cocoa", "Flour", "Garlic", "Sausages",
)  # fmt: skip
_PLACES = (
    "Alderwick", "Brambleton", "Cindermoor", "Dunhollow", "Elmsreach", "Fernbeck", "Gullhaven", "Hazelmere",
    "Ivorstead", "Juniper Bay", "Kestrelford", "Larkwater", "Mossbridge",
)  # fmt: skip
_TRADES = ("Foods", "Farms", "Provisions", "Mills", "Traders", "Orchards", "Imports")
_SITES = ("Central", "Quay", "Park", "Cross", "Market")
_GIVEN_NAMES = (
    "Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Idris", "Jun", "Kiri", "Lena", "Mateo",
    "Noor", "Otto", "Priya", "Rafa",
)  # fmt: skip
_FAMILY_NAMES = (
    "Ashgrove", "Bellweather", "Corvane", "Dellow", "Everlin", "Farrowby", "Glenning", "Harrowell", "Inglewick",
    "Jessamy", "Korrin", "Lindquell", "Marlowen", "Norvale", "Oakhurst", "Pellam", "Quillon", "Rosswick", "Sandover",
)  # fmt: skip


def ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "-")


def products(numbers: np.ndarray) -> pa.Array:
    return _paired(_STYLES, _GOODS, numbers)


def suppliers(numbers: np.ndarray) -> pa.Array:
    return _paired(_PLACES, _TRADES, numbers)


def stores(numbers: np.ndarray) -> pa.Array:
    return _paired(_PLACES, _SITES, numbers)


def customers(numbers: np.ndarray) -> pa.Array:
    return _paired(_GIVEN_NAMES, _FAMILY_NAMES, numbers)


def _paired(firsts: Sequence[str], seconds: Sequence[str], numbers: np.ndarray) -> pa.Array:
    # The lists' lengths share no factor, so every pair comes up once before a numeral is needed.
    pairs = pc.binary_join_element_wise(
        pa.array(firsts).take(numbers % len(firsts)), pa.array(seconds).take(numbers % len(seconds)), " "
    )
    rounds = numbers // (len(firsts) * len(seconds))
    numbered = pc.binary_join_element_wise(pairs, pa.array(rounds + 1).cast(pa.string()), " ")
    return pc.if_else(rounds == 0, pairs, numbered)
