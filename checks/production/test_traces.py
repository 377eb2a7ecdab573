"""What a collector gets, decoded with OpenTelemetry's own definitions."""

import gzip
import threading

import pytest
from harness import App, Server, github, serving, until
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@pytest.fixture
def collector():
    with serving(App()) as collector:
        yield collector


def traced(folder, collector, **variables):
    server = Server(folder)
    server.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50", **variables}
    return server


def batches(collector):
    bodies = [gzip.decompress(it.body) if it.headers["Content-Encoding"] else it.body for it in collector.seen]
    return [batch for body in bodies for batch in ExportTraceServiceRequest.FromString(body).resource_spans]


def spans(collector):
    return sorted((span for batch in batches(collector) for scope in batch.scope_spans for span in scope.spans), key=lambda it: it.start_time_unix_nano)


def test_one_trace_has_the_arrival_and_each_attempt_and_nothing_private(tmp_path, collector, app):
    app.answer = lambda _: (500, b"private response") if len(app.seen) == 1 else 200
    with traced(tmp_path, collector, OTEL_EXPORTER_OTLP_HEADERS="x-key=made-up", OTEL_EXPORTER_OTLP_COMPRESSION="gzip") as server:
        endpoint = server.endpoint(name="shop", provider="github", secret="private", forwardUrl=f"{app.url}/private", retry={"baseMs": 1})
        body, own = b'{"private": 1}', {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
        server.finished(server.deliver(f"{endpoint}?private", body, github("private", body, "1") | own))
    arrival, *attempts = spans(collector)
    assert [arrival.name, arrival.parent_span_id, len(attempts)] == ["receive", b"", 2]
    for span, request in zip(attempts, app.seen):
        assert (span.trace_id, span.parent_span_id) == (arrival.trace_id, arrival.span_id)
        assert request.headers.get_all("traceparent") == [f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01"]
    assert [span.status.code for span in attempts] == [2, 0]
    everything = str(batches(collector))
    assert '"hookshelf"' in everything and '"shop"' in everything and "private" not in everything and endpoint not in everything
    assert (collector.seen[0].path, collector.seen[0].headers["x-key"]) == ("/v1/traces", "made-up")


def test_both_roles_sample_the_same_traces(tmp_path, collector, app):
    with traced(tmp_path, collector, OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG="0.5", OTEL_SERVICE_NAME="hooks") as server:
        endpoint = server.endpoint(forwardUrl=app.url)
        for delivery in [server.deliver(endpoint, b"x") for _ in range(60)]:
            server.finished(delivery)
    arrivals, attempts = ({span.trace_id for span in spans(collector) if span.name == name} for name in ["receive", "attempt"])
    assert arrivals == attempts and 0 < len(arrivals) < 60 and '"hooks"' in str(batches(collector)[0].resource)


def test_a_collector_that_hangs_holds_up_nothing(tmp_path, collector, app):
    over = threading.Event()
    collector.answer = lambda _: over.wait() and 200
    with traced(tmp_path, collector, OTEL_BSP_MAX_QUEUE_SIZE="16", OTEL_EXPORTER_OTLP_TIMEOUT="600000") as server:
        endpoint = server.endpoint(forwardUrl=app.url)
        for _ in range(300):
            server.deliver(endpoint, b"x")
        until(lambda: len(app.seen) == 300 and len(collector.seen) == 2)
    over.set()


def test_without_the_variable_the_app_gets_the_senders_own_header(server, app):
    server.finished(server.deliver(server.endpoint(forwardUrl=app.url), b"x", {"traceparent": "as it came"}))
    assert app.seen[0].headers["traceparent"] == "as it came"
