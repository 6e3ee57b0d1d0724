"""Carries an agent's tool responses to a shapewatch daemon, which does all the judging."""

from ._chaos import ChaosError
from ._contract import ContractError, Problem
from ._http import watch_http
from ._mcp import watch_mcp
from ._record import record
from ._sender import dropped, flush
from ._settings import configure
from ._watch import watch

__all__ = [
    "ChaosError",
    "ContractError",
    "Problem",
    "configure",
    "dropped",
    "flush",
    "record",
    "watch",
    "watch_http",
    "watch_mcp",
]
