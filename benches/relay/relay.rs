//! A hookshelf under measurement: one verified endpoint that forwards to a sink.

use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use hookshelf_core::model::DeliveryId;

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Run, Until};
use crate::sink::Sink;
use crate::subject::Subject;
use crate::usage;

pub(crate) const SPAN: Until = Until::Elapsed(Duration::from_secs(2));

pub(crate) struct Relay {
    pub subject: &'static Subject,
    pub rig: Rig,
    pub endpoint: String,
    pub sink: Sink,
    /// Acknowledged, and not yet seen at the sink.
    owed: Vec<DeliveryId>,
    _watching: Sender<()>,
}

impl Relay {
    /// It has no forwarder yet.
    pub(crate) fn new(subject: &'static Subject) -> Self {
        Self::with_slow_app(subject, Duration::ZERO)
    }

    pub(crate) fn with_slow_app(subject: &'static Subject, delay: Duration) -> Self {
        Self::on(subject, subject.scratch(), delay)
    }

    pub(crate) fn on(subject: &'static Subject, scratch: Scratch, delay: Duration) -> Self {
        Self::to(subject, scratch, Sink::start(delay))
    }

    pub(crate) fn to(subject: &'static Subject, scratch: Scratch, sink: Sink) -> Self {
        let rig = Rig::of(scratch, &["receiver"]);
        let endpoint =
            rig.endpoint(json!({ "provider": "github", "secret": SECRET, "forwardUrl": sink.url }));
        let _watching = usage::watch_log(subject, rig.scratch.path("data/hookshelf.sqlite-wal"));
        Self { subject, rig, endpoint, sink, owed: Vec::new(), _watching }
    }

    pub(crate) fn ingest(&mut self, bodies: Bodies, until: Until) -> Run {
        let run = Load::new(self.rig.port, &format!("/in/{}", self.endpoint), bodies).run(until);
        assert_eq!(run.acknowledged.len(), run.latencies.len());
        self.owed.extend(&run.acknowledged);
        run
    }

    /// Sends one request, and gives the time until the app has it.
    pub(crate) fn latency_ms(&mut self) -> f64 {
        let request = github(&self.endpoint, SECRET, &rand::random::<u64>().to_string(), "{}");
        let sent = Instant::now();
        let id = self.rig.send(&request).id();
        (self.sink.arrivals_of(&[id.parse().unwrap()])[0] - sent).as_secs_f64() * 1000.0
    }

    pub(crate) fn database_bytes(&self) -> f64 {
        self.rig.get("/api/status").expect(200)["databaseBytes"].as_f64().unwrap()
    }

    /// Without `batch_size`, they run at their default.
    pub(crate) fn start_forwarders(&mut self, count: usize, batch_size: Option<usize>) {
        self.rig.scratch.set("BATCH_SIZE", &batch_size.map(|size| size.to_string()).unwrap_or_default());
        (0..count).for_each(|_| self.rig.add_forwarder());
    }

    /// Waits until all that was acknowledged has reached the sink and is settled, and stops the
    /// forwarders. Gives the times of arrival.
    pub(crate) fn finish(&mut self) -> Vec<Instant> {
        let arrivals = self.sink.arrivals_of(&std::mem::take(&mut self.owed));
        self.rig.drained(&self.endpoint).has(json!({ "failed": 0, "dead": 0, "duplicate": 0 }));
        usage::note_memory(self.subject, "receiver", &self.rig.receiver);
        for mut forwarder in self.rig.forwarders.drain(..) {
            usage::note_memory(self.subject, "forwarder", &forwarder);
            forwarder.signal(Signal::TERM);
            forwarder.exit();
        }
        arrivals
    }

    /// Forwards the backlog, and gives the deliveries a second.
    pub(crate) fn drain(&mut self, forwarders: usize, batch_size: Option<usize>) -> f64 {
        self.start_forwarders(forwarders, batch_size);
        let arrivals = self.finish();
        arrivals.len() as f64
            / (*arrivals.iter().max().unwrap() - *arrivals.iter().min().unwrap()).as_secs_f64()
    }
}
