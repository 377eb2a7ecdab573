//! Traces over OTLP/HTTP. A span's ids follow from its delivery, so every process adds to the same trace and nothing
//! is stored. A span has names, ids and results, and never a request's text or a URL.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hookshelf_base::{Headers, Time};
use hookshelf_core::model::{AttemptReport, DeliveryId, Endpoint, Verdict};
use hookshelf_core::outbound::Claim;
use hookshelf_process::settings::Egress;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry::{InstrumentationScope, Key, KeyValue};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData, SpanProcessor,
};
use sha2::{Digest, Sha256};

const USUAL_EXPORT_TIMEOUT_MS: u64 = 10_000;
const PATIENCE_AT_STOP: Duration = Duration::from_secs(2);

pub struct Tracer {
    /// It sends from a thread of its own, and drops spans when its queue is full.
    processor: BatchSpanProcessor,
    sampler: Box<dyn ShouldSample>,
}

#[derive(Debug)]
struct Collector {
    egress: Egress,
    is_failing: AtomicBool,
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

/// The one for traces, or else the one for all signals.
fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn hashed<const N: usize>(text: &str) -> [u8; N] {
    let hash = Sha256::digest(text);
    std::array::from_fn(|at| hash[at])
}

fn arrival_span_id(arrival: DeliveryId) -> SpanId {
    SpanId::from_bytes(hashed(&arrival.to_string()))
}

impl Tracer {
    /// `None` unless the standard variables ask for traces. A platform may set those for every program that it runs, so
    /// a bad one is logged, and keeps no webhook from arriving.
    pub fn from_environment(egress: &Egress) -> Option<Self> {
        exporter_variable("ENDPOINT")?;
        if variable("OTEL_SDK_DISABLED").is_some_and(|it| it == "true")
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|it| it == "none")
        {
            return None;
        }
        let exporter = if exporter_variable("PROTOCOL").is_some_and(|it| it != "http/protobuf") {
            Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf")
        } else {
            let collector = Collector { egress: egress.clone(), is_failing: AtomicBool::new(false) };
            // The crate's error would quote the URL.
            SpanExporter::builder()
                .with_http()
                .with_http_client(collector)
                .build()
                .or(Err("check OTEL_EXPORTER_OTLP_ENDPOINT and _COMPRESSION"))
        };
        let mut processor = BatchSpanProcessor::builder(
            exporter.inspect_err(|advice| log::error!("no traces are sent: {advice}")).ok()?,
        )
        .build();
        let Config { sampler, resource, .. } = Config::default();
        let is_named = resource
            .get(&Key::new("service.name"))
            .is_some_and(|name| !name.as_str().starts_with("unknown_service"));
        processor.set_resource(&if is_named {
            resource.into_owned()
        } else {
            Resource::builder().with_service_name("hookshelf").build()
        });
        Some(Self { processor, sampler })
    }

    fn context(&self, endpoint: &Endpoint, arrival: DeliveryId, span: SpanId) -> SpanContext {
        let trace = TraceId::from_bytes(hashed(&format!("trace {} {arrival}", endpoint.id)));
        let decision = self.sampler.should_sample(None, trace, "", &SpanKind::Server, &[], &[]).decision;
        let flags = TraceFlags::default().with_sampled(decision == SamplingDecision::RecordAndSample);
        SpanContext::new(trace, span, flags, false, Default::default())
    }

    /// Records a request's way from the socket to the database, which ends now.
    pub fn arrival(&self, endpoint: &Endpoint, id: DeliveryId, received_at: Time, outcome: &'static str) {
        let start = SystemTime::UNIX_EPOCH + received_at.since(Time(0));
        let span =
            span("receive", self.context(endpoint, id, arrival_span_id(id)), start, endpoint, id, outcome);
        self.record(SpanData { span_kind: SpanKind::Server, ..span });
    }

    /// Names the attempt's span to the app, in place of any that the sender named.
    pub fn begin_attempt(&self, claim: &Claim, headers: Option<&mut Headers>) -> SpanContext {
        // A number may be given to two attempts, if the first was never started.
        let span = SpanId::from_bytes(hashed(&format!("{:?} {}", claim.lease, claim.until)));
        let context = self.context(&claim.recipient.endpoint, claim.origin, span);
        if let Some(headers) = headers {
            headers.retain(|name| name != "tracestate");
            headers.set(
                "traceparent",
                format!("00-{}-{span}-{:02x}", context.trace_id(), context.trace_flags()).as_bytes(),
            );
        }
        context
    }

    pub fn end_attempt(&self, context: SpanContext, claim: &Claim, took: Duration, report: &AttemptReport) {
        let outcome = match report.verdict {
            Verdict::Delivered => "delivered",
            Verdict::Cancelled => "cancelled",
            Verdict::Failed => "failed",
            Verdict::Retry { .. } => "retryable",
        };
        let mut span = span(
            "attempt",
            context,
            SystemTime::now() - took,
            &claim.recipient.endpoint,
            claim.lease.delivery,
            outcome,
        );
        span.attributes.push(KeyValue::new("hookshelf.attempt", i64::from(claim.lease.attempt)));
        span.attributes.extend(
            claim.recipient.destination.name.clone().map(|name| KeyValue::new("hookshelf.destination", name)),
        );
        span.attributes.extend(
            report.status_code.map(|code| KeyValue::new("http.response.status_code", i64::from(code))),
        );
        let status = if report.verdict.is_success() { Status::Unset } else { Status::error(outcome) };
        self.record(SpanData {
            parent_span_id: arrival_span_id(claim.origin),
            parent_span_is_remote: true,
            status,
            ..span
        });
    }

    fn record(&self, span: SpanData) {
        if span.span_context.is_sampled() {
            self.processor.on_end(span);
        }
    }

    /// Sends what is queued.
    pub fn close(&self) {
        let _ = self.processor.shutdown_with_timeout(PATIENCE_AT_STOP);
    }
}

fn span(
    name: &'static str,
    span_context: SpanContext,
    start_time: SystemTime,
    endpoint: &Endpoint,
    delivery: DeliveryId,
    outcome: &'static str,
) -> SpanData {
    SpanData {
        name: name.into(),
        span_context,
        parent_span_id: SpanId::INVALID,
        parent_span_is_remote: false,
        span_kind: SpanKind::Client,
        start_time,
        end_time: SystemTime::now().max(start_time),
        attributes: vec![
            KeyValue::new("hookshelf.endpoint", endpoint.settings.name.clone()),
            KeyValue::new("hookshelf.delivery", delivery.to_string()),
            KeyValue::new("hookshelf.outcome", outcome),
        ],
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: Status::Unset,
        instrumentation_scope: InstrumentationScope::builder("hookshelf")
            .with_version(env!("CARGO_PKG_VERSION"))
            .build(),
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    /// It runs on the processor's own thread, which it may block.
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let millis = exporter_variable("TIMEOUT")
            .and_then(|text| text.parse().ok())
            .unwrap_or(USUAL_EXPORT_TIMEOUT_MS);
        let result = actix_rt::System::new().block_on(crate::http::exchange(
            &self.egress,
            request,
            Duration::from_millis(millis),
        ));
        let problem = match &result {
            Ok(response) => {
                (!response.status().is_success()).then(|| format!("it responded with {}", response.status()))
            }
            Err(error) => Some(error.to_string()),
        };
        if let (false, Some(problem)) = (self.is_failing.swap(problem.is_some(), Ordering::Relaxed), problem)
        {
            log::warn!("the collector takes no traces: {problem}");
        }
        Ok(result?)
    }
}
