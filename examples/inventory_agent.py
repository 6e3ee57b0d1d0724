"""An agent in miniature, for trying `shapewatch chaos`: it says whether an item is in stock.

Usage: INVENTORY_URL=http://127.0.0.1:8000 inventory_agent.py [--fail-closed]
"""

import json
import os
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen


def fetch(sku: str, retries: int = 2) -> Any:
    """Retries what the provider refuses, as soon as it allows."""
    try:
        with urlopen(f"{os.environ['INVENTORY_URL']}/items/{sku}", timeout=10) as response:
            return json.load(response)
    except HTTPError as refusal:
        if not retries:
            raise
        time.sleep(float(refusal.headers.get("Retry-After", 0.1)))
        return fetch(sku, retries - 1)


def is_available(item: dict[str, Any]) -> bool:
    """The usual adapter, which takes a missing field for "no"."""
    return bool(item.get("available", False))


def is_surely_available(item: dict[str, Any]) -> bool:
    """The same, failing closed."""
    available = item.get("available")
    if not isinstance(available, bool):
        raise SystemExit("error: the inventory did not say whether the item is available")
    return available


adapter = is_surely_available if "--fail-closed" in sys.argv else is_available
print("A-104 is in stock." if adapter(fetch("A-104")) else "A-104 is sold out.")
