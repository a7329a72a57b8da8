"""The gateway's Prometheus metrics. No label holds text from a client."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from lumipiv_services.gateway.board import Board

SECONDS = 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30
SHARES = 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 1
JOB_STATES = "queued", "running", "succeeded", "failed", "cancelled"


class Metrics:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        named: dict[str, Any] = {"namespace": "lumipiv", "registry": registry}
        self.calls = Counter("calls", "gRPC calls that have ended.", ["method", "code"], **named)
        self.call_seconds = Histogram(
            "call_seconds", "How long unary calls took.", ["method"], buckets=SECONDS, **named
        )
        self.retries = Counter("retries", "Calls repeated because a replica was lost.", ["service"], **named)
        pairs = Counter("pairs", "Pairs answered, by outcome.", ["outcome"], **named)
        self.measured, self.failed, self.skipped = map(pairs.labels, ("measured", "failed", "skipped"))
        self.latency = Histogram("latency_seconds", "From a pair's arrival to its answer.", buckets=SECONDS, **named)
        self.share = Histogram("measured_share", "Share of a pair's vectors measured.", buckets=SHARES, **named)
        self.queued = Gauge("queued_pairs", "Pairs received and not yet answered.", **named)
        self.streams = Gauge("streams", "Open streams.", **named)
        self._replicas = Gauge("replicas", "Replicas of each service.", ["service", "state"], **named)
        self._jobs = Gauge("jobs", "Jobs on record.", ["state"], **named)
        self._steps = Gauge("training_steps", "Steps that a training has taken.", ["id"], **named)
        self._losses = Gauge("training_loss", "A training's losses at its newest check.", ["id", "set"], **named)

    def text(self) -> bytes:
        for service in self._board.services:
            self._replicas.labels(service["name"], "running").set(service["replicas"])
            self._replicas.labels(service["name"], "starting").set(service["starting"])
        for state in JOB_STATES:
            self._jobs.labels(state).set(self._board.job_counts.get(state, 0))
        self._steps.clear()  # only the jobs on the page, so that the series are few
        self._losses.clear()
        for job in self._board.jobs:
            for step, trained, held_out in job["losses"][-1:]:
                self._steps.labels(job["id"]).set(step)
                self._losses.labels(job["id"], "trained").set(trained)
                self._losses.labels(job["id"], "held_out").set(held_out)
        return generate_latest(self._registry)
