"""Prometheus metrics: this server's calls, and the whole deployment's jobs as Redis counts them."""

from collections.abc import Callable, Iterator
from functools import cache

import prometheus_client as prometheus
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from mdpserve.errors import InvalidInput, Unavailable
from mdpserve_worker.store.jobs import Jobs

_CALL_BUCKETS = 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5, 30, 300
_JOB_STATES = "succeeded", "failed", "cancelled"
_COUNTERS = {
    "cache_hits": "Tasks answered from the cache",
    "cache_misses": "Cacheable tasks that had to be computed",
    "evictions": "Objects dropped from the cache for room",
    "job_retries": "Attempts that lost their worker",
}


class Metrics(Collector):
    def __init__(self, jobs: Jobs, address: str | None) -> None:
        self._jobs, self._address = jobs, address
        self._registry = registry = prometheus.CollectorRegistry()
        self._calls = prometheus.Counter(
            "mdpserve_calls", "Calls ended", ["method", "code"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "mdpserve_call_seconds", "Latency", ["method"], buckets=_CALL_BUCKETS, registry=registry
        )
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def serve(self) -> int | None:
        """The port, if metrics were asked for."""
        if self._address is None:
            return None
        host, _, port = self._address.rpartition(":")
        try:
            server, _ = prometheus.start_http_server(
                int(port), host.strip("[]") or "127.0.0.1", self._registry
            )
        except (OSError, ValueError, OverflowError) as error:
            raise InvalidInput(f"cannot serve metrics on {self._address}: {error}") from None
        return server.server_port

    def observer(self, method: str) -> Callable[[str, float], None]:
        """Records one call's status code and seconds."""
        series = cache(
            lambda code: (self._calls.labels(method, code), self._seconds.labels(method))
        )

        def observe(code: str, seconds: float) -> None:
            if self._address is not None:
                calls, latency = series(code)
                calls.inc()
                latency.observe(seconds)

        return observe

    def collect(self) -> Iterator[Metric]:
        try:
            now = self._jobs.statistics()
        except Unavailable:
            now = None
        yield GaugeMetricFamily("mdpserve_redis_up", "Whether Redis answers", now is not None)
        if now is None:
            return
        yield GaugeMetricFamily("mdpserve_live_workers", "Workers alive", now.live_workers)
        yield GaugeMetricFamily("mdpserve_running_jobs", "Jobs running", now.running)
        yield GaugeMetricFamily("mdpserve_cache_bytes", "Size of the cache", now.cache_bytes)
        depth = GaugeMetricFamily("mdpserve_queue_depth", "Jobs waiting", labels=["lane"])
        depth.add_metric(["quick"], now.queued_quick)
        depth.add_metric(["long"], now.queued_long)
        yield depth
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"mdpserve_{name}", meaning, now.counters.get(name, 0))
        yield from _ended_jobs(now.counters)


def _ended_jobs(counters: dict[str, float]) -> Iterator[Metric]:
    ended = CounterMetricFamily("mdpserve_jobs", "Jobs ended", labels=["state"])
    for state in _JOB_STATES:
        ended.add_metric([state], counters.get(f"jobs:{state}", 0))
    yield ended
    prefix = "job_seconds:"
    bounds = sorted((k.removeprefix(prefix) for k in counters if k.startswith(prefix)), key=float)
    buckets = [(bound, counters[prefix + bound]) for bound in bounds]
    buckets.append(("+Inf", sum(sample.value for sample in ended.samples)))
    yield HistogramMetricFamily(
        "mdpserve_job_seconds", "Time in a worker", buckets, counters.get("job_seconds", 0)
    )
