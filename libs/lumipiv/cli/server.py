"""The flags by which a command finds its server."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from lumipiv.wire.client import Client

SERVER = Group("Server")
ServerFlag = Annotated[
    str | None, Parameter(help="HOST:PORT. Default: $LUMIPIV_SERVER, or else 127.0.0.1:7450.", group=SERVER)
]
OptionalServerFlag = Annotated[
    str | None, Parameter(help="HOST:PORT of a server to do the work. The result is the same.", group=SERVER)
]
TokenFileFlag = Annotated[
    str | None, Parameter(help="A file that holds the server's token. Default: $LUMIPIV_TOKEN.", group=SERVER)
]
CaFlag = Annotated[
    str | None,
    Parameter(help="The certificate to trust for TLS. Default: $LUMIPIV_CA, or else the public ones.", group=SERVER),
]


def connect(server: str | None, token_file: str | None, ca: str | None) -> "Client":
    from lumipiv.wire.client import Client
    from lumipiv.wire.connection import read_token

    return Client(server, token=read_token(token_file) if token_file else None, ca=ca)


def connect_if_given(
    server: str | None, token_file: str | None, ca: str | None
) -> AbstractContextManager["Client | None"]:
    return nullcontext() if server is None else connect(server, token_file, ca)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    """The three flags together."""

    server: ServerFlag = None
    token_file: TokenFileFlag = None
    ca: CaFlag = None

    def connect(self) -> "Client":
        return connect(self.server, self.token_file, self.ca)


USUAL = Where()
