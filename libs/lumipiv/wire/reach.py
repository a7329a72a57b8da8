"""From a public function's `server` to a connection. Without one, nothing of gRPC is loaded."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lumipiv.wire.connection import Connection


def connected(server: "str | Connection | None") -> AbstractContextManager["Connection | None"]:
    """A connection that is opened here is closed with the block. The caller's own stays open."""
    if not isinstance(server, str):
        return nullcontext(server)
    from lumipiv.wire.connection import Connection

    return Connection(server)
