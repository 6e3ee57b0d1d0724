"""For mypy, which fails if `watch` loses a type or if an ignored error below goes away."""

import httpx
import shapewatch
from typing_extensions import assert_type


@shapewatch.watch("stock", require={"available": bool})
def lookup(sku: str) -> dict[str, bool]:
    return {sku: True}


@shapewatch.watch
async def lookup_later(sku: str) -> int:
    return len(sku)


async def use() -> None:
    assert_type(lookup("A-104"), dict[str, bool])
    assert_type(await lookup_later(sku="A-104"), int)
    assert_type(shapewatch.watch_http(httpx.Client()), httpx.Client)
    lookup(104)  # type: ignore[arg-type]
