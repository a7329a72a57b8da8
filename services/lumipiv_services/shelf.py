"""The models that an inference replica holds."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cachetools import LRUCache

from lumipiv.errors import LumipivError
from lumipiv.learning.model import LARGEST_FILE, Model, model_from
from lumipiv.wire.status import Code, Refusal

KEPT_BYTES, MOST_KEPT = 4 * LARGEST_FILE, 16


def weight_of(model: Model) -> int:
    """Its bytes, or a floor that keeps small ones few."""
    return max(sum(values.nbytes for values in model.arrays.values()), KEPT_BYTES // MOST_KEPT)


class Shelf:
    """By digest, the longest unused going first. They load in a thread of their own, so no pair waits for one."""

    def __init__(self) -> None:
        self._models: LRUCache[str, Model] = LRUCache(KEPT_BYTES, weight_of)
        self._lock, self._loader = threading.Lock(), ThreadPoolExecutor(1, "lumipiv-models")

    def get(self, sha256: str) -> Model:
        with self._lock:
            if (model := self._models.get(sha256)) is None:
                raise Refusal("send the model", Code.NOT_FOUND)
        return model

    async def put(self, sha256: str, content: bytes) -> None:
        await asyncio.wrap_future(self._loader.submit(partial(self._load, sha256, content)))

    def _load(self, sha256: str, content: bytes) -> None:
        if sha256 not in self._models:  # two streams may have sent it at once
            model = model_from(content, sha256[:12])
            usual = sys.getswitchinterval()
            sys.setswitchinterval(1e-4)  # or the engine would wait 5 ms for the interpreter after each of its kernels
            try:
                _build(model)
            except LumipivError:
                raise
            except (KeyError, TypeError, ValueError, ArithmeticError, RuntimeError):
                raise LumipivError("model: its card does not describe a network, so the file is damaged") from None
            finally:
                sys.setswitchinterval(usual)
            with self._lock:
                self._models[sha256] = model


def _build(model: Model) -> None:
    """Loads torch, whose threads `settle_in` has set, and leaves the network where a measurement finds it."""
    from lumipiv.kernels.devices import choose_device
    from lumipiv.learning import filling, single_prediction
    from lumipiv.learning.tensors import torch_device

    if model.kind == "fill":
        filling.network_of(model, torch_device(choose_device()))
    else:
        single_prediction.network_of(model, choose_device())
