//! Runs destinations' scripts.
//!
//! No limit inside a JavaScript engine stops its native functions, so scripts run in worker processes, which can be
//! ended. The engine itself is in the binary; this is the side that asks.

pub mod protocol;
mod workers;

use hookshelf_base::Invalid;
use hookshelf_core::model::{
    AttemptReport, DeliveryId, Destination, EndpointSettings, Payload, SentRequest, Verdict,
};
use hookshelf_core::outbound::{Claim, Edits, Outbound, Rewritten};
use hookshelf_process::clock;
use hookshelf_signature::Event;
use protocol::{Fault, Input, Job, Output};
pub use workers::Workers;

/// Re-signing more than this would hold up the thread's other work.
const LARGEST_SIGNED_IN_PLACE: usize = 256 << 10;

/// A stored delivery, as a script gets it.
pub struct Subject<'a> {
    pub id: DeliveryId,
    pub event: &'a Event,
    pub payload: Payload,
    pub endpoint: &'a EndpointSettings,
}

pub struct Run {
    /// `None` if the script cancelled.
    pub result: Result<Option<Rewritten>, Fault>,
    pub logs: Vec<String>,
}

/// What is left of an attempt after its transform.
pub enum Prepared {
    Send(Outbound),
    /// The script cancelled or failed, so the attempt is over.
    Ended(AttemptReport),
}

impl Prepared {
    pub fn failed(error: String) -> Self {
        Self::Ended(AttemptReport::unsent(Verdict::Failed, Some(error)))
    }
}

impl Workers {
    /// Runs the script's top level, and checks that it defines its handler.
    pub async fn check(&self, script: &str) -> Result<Result<(), Invalid>, Fault> {
        match self.ask(None, &Job { script: script.into(), input: None }, &[]).await.0.result {
            Err(Fault::Script(problem)) => Ok(Err(Invalid::new("transform", problem))),
            result => result.map(|_| Ok(())),
        }
    }

    /// Runs for one destination share a few workers, and so do those for one endpoint, so that slow scripts hold up no other.
    pub async fn run(&self, destination: Option<&Destination>, script: &str, subject: Subject<'_>) -> Run {
        let Subject { id, event, payload, endpoint } = subject;
        let (event_type, event_id) = (event.kind.clone(), event.id.clone());
        let input = Input { request: Edits::none(&payload), event_type, event_id, delivery_id: id };
        let (Output { result, logs, .. }, body) =
            self.ask(destination, &Job { script: script.into(), input: Some(input) }, &payload.body).await;
        let result = result.and_then(|changes| {
            let Some(changes) = changes else { return Ok(None) };
            let body = changes.has_new_body.then_some(body);
            changes.request.apply(payload, body, endpoint).map(Some).map_err(Fault::Script)
        });
        Run { result, logs }
    }

    /// Makes a claim's request. With a transform, it also gives what the history is to show.
    pub async fn prepare(&self, claim: &Claim, payload: Payload) -> (Prepared, Option<SentRequest>) {
        if let Some(cause) = claim.unjudged(&payload) {
            let error = format!(
                "Nothing was sent, since the destination's filter cannot read the body: {cause}. Replay the delivery \
                 to send it all the same."
            );
            return (Prepared::failed(error), None);
        }
        let Some(script) = &claim.settings().transform else {
            let (claim, size) = (claim.clone(), payload.body.len());
            return (Prepared::Send(sign(size, move || claim.outbound(payload, clock::now())).await), None);
        };
        // Boxed, so that an attempt without a transform does not carry this future's state.
        Box::pin(self.prepare_transformed(claim, script, payload)).await
    }

    async fn prepare_transformed(
        &self,
        claim: &Claim,
        script: &str,
        payload: Payload,
    ) -> (Prepared, Option<SentRequest>) {
        let endpoint = &claim.recipient.endpoint.settings;
        let subject = Subject { id: claim.lease.delivery, event: &claim.event, payload, endpoint };
        let Run { result, logs } = self.run(Some(&claim.recipient.destination), script, subject).await;
        let (prepared, sent) = match result {
            Ok(Some(rewritten)) => {
                let (claim, size) = (claim.clone(), rewritten.payload.body.len());
                let (outbound, sent) =
                    sign(size, move || claim.rewritten_outbound(rewritten, clock::now())).await;
                (Prepared::Send(outbound), sent)
            }
            Ok(None) => {
                let cancelled = SentRequest { cancelled: true, ..SentRequest::default() };
                (Prepared::Ended(AttemptReport::unsent(Verdict::Cancelled, None)), cancelled)
            }
            Err(fault) => {
                let verdict =
                    if let Fault::Script(_) = fault { Verdict::Failed } else { Verdict::RETRY_UNSENT };
                return (Prepared::Ended(AttemptReport::unsent(verdict, Some(fault.to_string()))), None);
            }
        };
        (prepared, Some(SentRequest { logs, ..sent }))
    }
}

async fn sign<T: Send + 'static>(size: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    if size <= LARGEST_SIGNED_IN_PLACE {
        return work();
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
