"""Errors that cross the wire with their gRPC status."""

import grpc

from lumipiv.errors import LumipivError

Code = grpc.StatusCode


class Refusal(LumipivError):
    """`code` is a `grpc.StatusCode`. Any other `LumipivError` travels as INVALID_ARGUMENT."""

    def __init__(self, message: str, code: grpc.StatusCode) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])
