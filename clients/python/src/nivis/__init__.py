"""Unique IDs, issued in this process from grants that nivis servers lend."""

import pkgutil

from ._client import Client, Fetched, Gene, Integers, connect
from ._error import Error

__all__ = ["Client", "Error", "Fetched", "Gene", "Integers", "connect"]

# Stubs generated from the server's gRPC definition are called `nivis.v1`, and must stay importable.
__path__ = pkgutil.extend_path(__path__, __name__)
