"""Where calls go and how they are labelled."""

import os
from dataclasses import dataclass, replace


@dataclass(frozen=True, repr=False)
class Settings:
    url: str
    token: str | None
    env: str | None
    agent: str | None
    enabled: bool
    chaos: bool
    chaos_url: str | None
    max_queue_bytes: int = 16 << 20


_current: Settings | None = None


def current() -> Settings:
    """Reads the environment at first use, so that a .env file loaded after the import counts."""
    global _current
    if _current is None:
        _current = Settings(
            url=_variable("URL") or "http://127.0.0.1:7433",
            token=_variable("TOKEN"),
            env=_variable("ENV"),
            agent=_variable("AGENT"),
            enabled=not _is_on("DISABLED"),
            chaos=_is_on("CHAOS"),
            chaos_url=_variable("CHAOS_URL"),
        )
    return _current


def configure(
    *,
    url: str | None = None,
    token: str | None = None,
    env: str | None = None,
    agent: str | None = None,
    enabled: bool | None = None,
    chaos: bool | None = None,
    max_queue_bytes: int | None = None,
) -> None:
    """Overrides the SHAPEWATCH_* environment variables. What is not given stays as it is."""
    global _current
    given = {name: value for name, value in locals().items() if value is not None}
    _current = replace(current(), **given)


def _variable(name: str) -> str | None:
    return os.environ.get(f"SHAPEWATCH_{name}", "").strip() or None


def _is_on(name: str) -> bool:
    return (_variable(name) or "").lower() in ("1", "true", "yes", "on")
