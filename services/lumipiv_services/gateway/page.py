"""Serves the live page, its data and the metrics. Nothing is worked out until a browser asks."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from lumipiv_services.gateway.board import Board, View
from lumipiv_services.gateway.guard import Guard
from lumipiv_services.gateway.snapshot import findings, snapshot

STATIC = Path(__file__).with_name("static")
# Seconds for which every browser gets the same answer: just under the page's own intervals.
VIEW_KEPT, ADVICE_KEPT, OVERVIEW_KEPT = 0.09, 0.9, 0.4


def page_app(board: Board, metrics: Callable[[], bytes], token: str | None) -> Starlette:
    """Run it on the loop that changes `board`. With no `token`, it answers only to loopback names."""
    worker = ThreadPoolExecutor(1, "page")  # one, so that the page never takes more than a core from the streams
    told, told_at = "", -float("inf")

    async def index(request: Request) -> Response:
        return FileResponse(STATIC / "index.html")

    async def overview(request: Request) -> Response:
        nonlocal told, told_at
        if time.monotonic() - told_at >= OVERVIEW_KEPT:
            told, told_at = json.dumps(board.overview()), time.monotonic()
        return Response(told, media_type="application/json")

    async def exposition(request: Request) -> Response:
        return Response(metrics(), media_type="text/plain; version=0.0.4; charset=utf-8")

    views = _Shared(board, worker, snapshot, VIEW_KEPT, "application/octet-stream")
    advice = _Shared(board, worker, findings, ADVICE_KEPT, "application/json")
    routes = [
        Route("/", index),
        Route("/overview", overview),
        Route("/streams/{id:int}/view", views.answer),
        Route("/streams/{id:int}/advice", advice.answer),
        Route("/metrics", exposition),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(Guard, token=token)])


class _Made(NamedTuple):
    version: str
    at: float
    body: asyncio.Future[bytes]


class _Shared:
    """Something made from each stream's newest view: off the loop, and once for all the browsers that ask."""

    def __init__(
        self, board: Board, worker: ThreadPoolExecutor, make: Callable[[View], bytes], kept: float, media_type: str
    ) -> None:
        self._board, self._worker, self._make, self._kept, self._media_type = board, worker, make, kept, media_type
        self._made: dict[int, _Made] = {}

    async def answer(self, request: Request) -> Response:
        """No content if there is no view yet, or if the browser has this one: `have` repeats its ETag."""
        self._made = {number: made for number, made in self._made.items() if number in self._board.streams}
        card = self._board.streams.get(request.path_params["id"])
        if card is None:
            return PlainTextResponse("There is no such stream.\n", 404)
        if card.view is None:
            return Response(status_code=204)
        version, now, made = f'"{card.started}-{card.pairs}"', time.monotonic(), self._made.get(card.id)
        if made is None or (made.version != version and made.body.done() and now - made.at >= self._kept):
            body = asyncio.wrap_future(self._worker.submit(lambda view: self._make(view()), card.view))
            made = self._made[card.id] = _Made(version, now, body)
        if request.query_params.get("have") == made.version:
            return Response(status_code=204)
        return Response(await asyncio.shield(made.body), headers={"ETag": made.version}, media_type=self._media_type)
