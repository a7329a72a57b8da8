"""What every gRPC call goes through: the token, its status code, and the count."""

import asyncio
import hmac
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from lumipiv.errors import LumipivError
from lumipiv.wire.status import Code, Refusal
from lumipiv.wording import printable
from lumipiv_services.gateway.metrics import Metrics
from lumipiv_services.worker import status_of

OURS, HEALTH = "/lumipiv.v1.", "/grpc.health.v1.Health/"
MOST_UNARY = 32  # of each method at once. The rest wait, unread


class Interceptor(grpc.aio.ServerInterceptor):
    """Our methods take a request, or an iterator of them, and return a response or write theirs to the context."""

    def __init__(self, token: str | None, metrics: Metrics) -> None:
        self._credential = f"Bearer {token}".encode() if token else None
        self._metrics = metrics
        self._unary: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MOST_UNARY))

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        handler = await continuation(details)
        method = details.method.rpartition("/")[2] if handler else "unknown"
        if not details.method.startswith(HEALTH) and not self._admits(details.invocation_metadata):
            message = "this server needs its token. Give --token-file, or set LUMIPIV_TOKEN"
            return self._refusing(method, Refusal(message, Code.UNAUTHENTICATED))
        if not details.method.startswith(OURS):
            return handler
        if handler is None:
            message = f"this server does not run {details.method[:100]}. See its --services"
            return self._refusing(method, Refusal(message, Code.UNIMPLEMENTED))

        async def work(context: Any) -> None:
            behaviour = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
            requests = _requests(context, handler.request_deserializer)
            request = requests if handler.request_streaming else await anext(requests, None)
            if request is None:
                raise LumipivError("the call has no request")
            if (response := await behaviour(request, context)) is not None:
                await context.write(response)

        async def in_turn(context: Any) -> None:
            started = time.monotonic()
            async with self._unary[method]:
                await work(context)
            self._metrics.call_seconds.labels(method).observe(time.monotonic() - started)

        return self._handler(method, in_turn if handler.unary_unary else work, handler.response_serializer)

    def _admits(self, metadata: Any) -> bool:
        shown = dict(metadata or ()).get("authorization", "")
        return self._credential is None or hmac.compare_digest(printable(shown).encode(), self._credential)

    def _refusing(self, method: str, refusal: Refusal) -> Any:
        async def refuse(_: Any) -> None:
            raise refusal

        return self._handler(method, refuse, None)

    def _handler(self, method: str, work: Callable[[Any], Awaitable[None]], serializer: Any) -> Any:
        """Each is a stream to gRPC, which then reads nothing until it is asked to."""

        async def handle(_: Any, context: Any) -> None:
            code, details = Code.OK, ""
            try:
                await work(context)
            except (asyncio.CancelledError, grpc.aio.BaseError):  # the client has gone, or its time is up
                remaining = context.time_remaining()
                code = Code.DEADLINE_EXCEEDED if remaining is not None and remaining < 0.01 else Code.CANCELLED
            except Exception as error:
                code, details = status_of(error)
            self._metrics.calls.labels(method, code.name).inc()
            context.set_code(code)
            context.set_details(details)

        return grpc.stream_stream_rpc_method_handler(handle, response_serializer=serializer)


async def _requests(context: Any, parse: Callable[[bytes], Any]) -> AsyncIterator[Any]:
    while (data := await context.read()) is not grpc.aio.EOF:
        try:
            request = parse(data)
        except DecodeError as error:
            raise LumipivError(f"the request is not valid protobuf ({error})") from None
        del data  # a large message is held once
        yield request
