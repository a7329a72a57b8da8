"""One setup's samples, from all the synthesis replicas at once and in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from lumipiv.v1.replica_pb2 import StudioSetup, SynthesizeBatchRequest, SynthesizeBatchResponse
from lumipiv.v1.synthesis_pb2 import SynthesizeResponse
from lumipiv.wire.arrow import MOST_ROWS
from lumipiv_services.dispatch.pool import CALLS_A_REPLICA, Pool, Remembered
from lumipiv_services.inference import RESPONSE_BYTES


class Filming:
    def __init__(self, pool: Pool, setup: StudioSetup, *, may_fill_the_machine: bool) -> None:
        self._pool, self._setup, self._may_fill = pool, Remembered(setup), may_fill_the_machine
        self._fitting = 0  # samples in a response. The first call tells

    async def batches(self, start: int, end: int, batch: int = 0) -> AsyncGenerator[SynthesizeResponse, None]:
        calls: deque[asyncio.Task[SynthesizeBatchResponse]] = deque()
        try:
            while start < end or calls:
                while start < end and len(calls) < (CALLS_A_REPLICA * self._pool.replicas if self._fitting else 1):
                    count = min(batch or self._fitting or 1, end - start)
                    calls.append(asyncio.create_task(self._film(start, count)))
                    start += count
                response = await calls.popleft()
                self._fitting = min(max(RESPONSE_BYTES // response.sample_bytes, 1), MOST_ROWS)
                yield response.batch
        finally:
            for unwanted in calls:
                unwanted.cancel()

    async def _film(self, start: int, count: int) -> SynthesizeBatchResponse:
        await self._pool.take_turn()
        try:
            alone = self._may_fill and self._pool.replicas == 1
            request = SynthesizeBatchRequest(start=start, count=count, alone=alone)
            return await self._pool.call(lambda replica: self._setup.ask(replica.SynthesizeBatch, request))
        finally:
            self._pool.end_turn()
