//! Figures for Prometheus.

use std::fmt::{Display, Write};

use actix_web::HttpResponse;
use hookshelf_core::model::{
    Alert, AlertKind, Counts, Destination, DestinationKind, DestinationState, Histogram, Route,
};
use hookshelf_process::clock;
use hookshelf_store::{Reader, Result};

use crate::access::Call;
use crate::api::ApiResult;
use crate::spool::Spool;

/// Metrics in Prometheus's text format, the forwarders' included.
///
/// A token with `endpoints` gets none of the totals, which count the other endpoints too.
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, description = "The metrics", content_type = "text/plain", body = String)))]
pub(crate) async fn get_metrics(call: Call) -> ApiResult {
    let has_all_endpoints = call.caller.has_all_endpoints();
    let spool = call.spool.as_ref().map(Spool::status).filter(|_| has_all_endpoints);
    let own_alerts: Vec<Alert> = call.cannot_store().into_iter().chain(call.certificate_alert()).collect();
    let read = call.db.scan(move |reader| {
        let mut page = MetricsText::default();
        page.endpoints(reader)?;
        page.service(reader, own_alerts)?;
        if has_all_endpoints {
            page.totals(reader)?;
        }
        Ok(page)
    });
    // The spool's figures matter most when the database gives none.
    let mut page = read.await.or_else(|error| spool.map(|_| MetricsText::default()).ok_or(error))?;
    if let Some(spool) = spool {
        page.gauge("spooled_requests", "Requests in this receiver's spool.", spool.usage.requests);
        let help = "Spooled requests whose endpoints were deleted before they could be stored.";
        page.family("spool_dropped_total", "counter", help, [(String::new(), spool.dropped)]);
    }
    if let Some(end) = call.certificates.as_ref().and_then(|it| it.status().expires_at) {
        page.gauge(
            "certificate_expiry_timestamp_seconds",
            "When the HTTPS certificate expires.",
            end.seconds(),
        );
    }
    if has_all_endpoints {
        let requests = call.ingest_tally.read();
        let outcomes = requests
            .by_outcome
            .iter()
            .map(|(outcome, count)| (label("outcome", <&str>::from(outcome)), count));
        page.family("requests_total", "counter", "Requests to /in since the receiver started.", outcomes);
        page.histogram(
            "ingest_duration_seconds",
            "From a request's headers to its response.",
            &requests.duration,
        );
    }
    Ok(HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(page.0))
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[derive(Default)]
struct MetricsText(String);

impl MetricsText {
    fn endpoints(&mut self, reader: Reader<'_>) -> Result<()> {
        let (mut endpoints, mut destinations) = (Vec::new(), Vec::new());
        let routes = reader.routes_of(reader.endpoints()?)?;
        let counts = reader.counts_of(&routes.iter().map(|route| route.endpoint.key).collect::<Vec<_>>())?;
        let set_aside = routes.iter().filter(|route| route.set_aside().is_some()).count();
        self.gauge(
            "endpoints_set_aside",
            "Endpoints whose settings cannot be read. Their senders get 503.",
            set_aside,
        );
        for (Route { endpoint, destinations: own }, counts) in routes.into_iter().zip(counts) {
            let labels = format!(
                "{},{}",
                label("endpoint", &endpoint.label().to_string()),
                label("name", &endpoint.settings.name)
            );
            for destination in own {
                let kind = if destination.kind == DestinationKind::Push { "push" } else { "pull" };
                let name = label("destination", destination.name.as_deref().unwrap_or_default());
                destinations.push((format!("{labels},{name},{}", label("kind", kind)), destination));
            }
            endpoints.push((labels, counts));
        }
        let by_status = endpoints.iter().flat_map(
            |(labels, Counts { captured, pending, duplicate, delivered, failed, dead, .. })| {
                [
                    ("captured", captured),
                    ("pending", pending),
                    ("duplicate", duplicate),
                    ("delivered", delivered),
                    ("failed", failed),
                    ("dead", dead),
                ]
                .map(|(status, count)| (format!("{labels},{}", label("status", status)), count))
            },
        );
        self.family("deliveries", "gauge", "Stored deliveries.", by_status);
        let each = |read: fn(&Counts) -> i64| {
            endpoints.iter().map(move |(labels, counts)| (labels.clone(), read(counts)))
        };
        self.family(
            "unresolved_deliveries",
            "gauge",
            "Failed or dead, and not yet replayed.",
            each(|it| it.unresolved),
        );
        self.family("refused_deliveries", "gauge", "Refused, and not recovered.", each(|it| it.refused));
        let each = |read: fn(&Destination) -> i64| {
            destinations.iter().map(move |(labels, it)| (labels.clone(), read(it)))
        };
        self.family("pending_forwards", "gauge", "A destination's backlog.", each(|it| it.pending));
        self.family(
            "destination_down",
            "gauge",
            "1 while it is down.",
            each(|it| (it.state() == DestinationState::Down).into()),
        );
        let totals = reader.attempt_totals()?;
        let by_result = destinations.iter().flat_map(|(labels, it)| {
            totals
                .by_result_at(it.id)
                .map(|(result, count)| (format!("{labels},{}", label("result", result)), count))
        });
        self.family(
            "destination_attempts_total",
            "counter",
            "A destination's attempts that were settled.",
            by_result,
        );
        let seconds = destinations.iter().map(|(labels, it)| (labels.clone(), totals.seconds_at(it.id)));
        self.family(
            "destination_attempt_seconds_total",
            "counter",
            "How long those attempts took together.",
            seconds,
        );
        Ok(())
    }

    fn service(&mut self, reader: Reader<'_>, own_alerts: Vec<Alert>) -> Result<()> {
        let now = clock::now();
        let status = reader.status(now)?;
        self.gauge("receivers", "Receivers that are alive.", status.receivers.len());
        self.gauge("forwarders", "Forwarders that are alive.", status.forwarders.len());
        let age = now.since(status.oldest_due_at.unwrap_or(now)).as_secs_f64();
        self.gauge(
            "oldest_due_age_seconds",
            "How long the oldest due forward has waited for a forwarder.",
            age,
        );
        let alerts = [own_alerts, reader.alerts(now)?].concat();
        let firing = |kind: &AlertKind| {
            (label("kind", &kind.to_string()), alerts.iter().filter(|it| it.kind == *kind).count())
        };
        self.family("alerts", "gauge", "Alerts that are firing.", AlertKind::ALL.iter().map(firing));
        Ok(())
    }

    fn totals(&mut self, reader: Reader<'_>) -> Result<()> {
        let (status, totals) = (reader.status(clock::now())?, reader.attempt_totals()?);
        self.gauge(
            "attempts_in_flight",
            "Attempts that forwarders are making.",
            status.forwarders.iter().map(|it| it.in_flight).sum::<u32>(),
        );
        self.gauge("database_bytes", "The database's size, without its log.", status.database_bytes);
        self.gauge("damaged_rows", "Rows that this receiver has found to be damaged.", status.damaged_rows);
        let results = totals.by_result.map(|(result, count)| (label("result", result), count));
        self.family("attempts_total", "counter", "Attempts that were settled.", results);
        self.histogram("attempt_duration_seconds", "How long attempts took.", &totals.duration);
        self.histogram(
            "delivery_latency_seconds",
            "From arrival to a destination's acceptance.",
            &totals.latency,
        );
        Ok(())
    }

    fn family(
        &mut self,
        name: &str,
        kind: &str,
        help: &str,
        series: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let _ = writeln!(self.0, "# HELP hookshelf_{name} {help}\n# TYPE hookshelf_{name} {kind}");
        let suffix = if kind == "histogram" { "_bucket" } else { "" };
        for (labels, value) in series {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            let _ = writeln!(self.0, "hookshelf_{name}{suffix}{labels} {value}");
        }
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help, [(String::new(), value)]);
    }

    fn histogram(&mut self, name: &str, help: &str, Histogram { counts, sum_micros }: &Histogram) {
        let bounds = Histogram::BOUNDS_MS
            .map(|bound| (bound as f64 / 1e3).to_string())
            .into_iter()
            .chain(["+Inf".into()]);
        let buckets =
            bounds.enumerate().map(|(at, bound)| (label("le", &bound), counts[..=at].iter().sum::<i64>()));
        self.family(name, "histogram", help, buckets);
        let (sum, count) = (*sum_micros as f64 / 1e6, counts.iter().sum::<i64>());
        let _ = writeln!(self.0, "hookshelf_{name}_sum {sum}\nhookshelf_{name}_count {count}");
    }
}
