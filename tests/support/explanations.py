"""Reads what `explain` prints."""

import re
from decimal import Decimal

from meshmart.operations.explain import explain


def explained(project, table, *key):
    return "\n".join(explain(project.context(), table, [str(one) for one in key]))


def last_shares(project, amount, table, *key):
    """Of the row's last restatement: an amount's share by cause, without stamps and the numbers of reads."""
    block = [one for one in explained(project, table, *key).split("\n\n") if ", batch " in one.partition("\n")[0]][-1]
    block = re.sub(r"read \d+ of (\w+) \([^)]*\)", r"\1", block).replace("\n      ", " | ")
    shares = {}
    for amounts, cause in re.findall(r"^    (.*?): (.*)$", block, re.MULTILINE):
        if share := re.search(rf"\b{amount} ([-+][\d,.]*\d)", amounts):
            shares[cause] = shares.get(cause, 0) + Decimal(share[1].replace(",", ""))
    change = re.search(rf"^  {amount} .* \((.*)\)$", block, re.MULTILINE)
    assert sum(shares.values()) == Decimal(change[1].replace(",", "") if change else 0), block
    return {cause: f"{share:+}" for cause, share in shares.items()}
