//! A delivery as the API shows it.

use hookshelf_base::{HeaderPairs, Reason, Status, Time, Verification};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DeliveryId, DestinationId, EndpointId};

/// One row of a list of deliveries.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: DeliveryId,
    pub endpoint_id: EndpointId,
    pub received_at: Time,
    /// When its request first arrived: for a replay or a recovered delivery, before `receivedAt`.
    pub first_received_at: Time,
    pub method: String,
    /// The sub-path, undecoded; empty if there is none.
    pub path: String,
    /// The raw query without its `?`; empty if there is none.
    pub query: String,
    pub content_type: Option<String>,
    /// The stored body's length in bytes.
    pub size: i64,
    pub status: Status,
    pub reason: Option<Reason>,
    pub verification: Verification,
    pub event_id: Option<String>,
    pub event_type: Option<String>,
    /// Whose event it is, by the endpoint's present `account`.
    pub account: Option<String>,
    /// What it is about, by the endpoint's present `subject`.
    pub subject: Option<String>,
    /// Attempts started, over all destinations.
    pub attempts: u32,
    /// When the next attempt falls due; during an attempt, when its lease ends.
    pub next_attempt_at: Option<Time>,
    pub replay_of: Option<DeliveryId>,
    pub duplicate_of: Option<DeliveryId>,
    /// The batch that it is an item of.
    pub split_of: Option<DeliveryId>,
    /// Why it went whole, although its endpoint splits batches.
    pub not_split: Option<String>,
    /// Failed or dead, and not yet replayed to the destinations that missed it.
    pub unresolved: bool,
    /// Refused on arrival, and found to verify since.
    pub recovered: bool,
    /// Refused or unresolved until an operator dismissed it.
    pub dismissed: bool,
    /// Its request lies in a damaged part of the database, so `method`, `path` and `query` are empty.
    pub damaged: bool,
    /// This and `durationMs` are of the last attempt at the destination that decides its status.
    pub status_code: Option<u16>,
    pub duration_ms: Option<i64>,
    /// Its body was edited before it was sent again.
    pub edited: bool,
    /// It never arrived, and was got from the provider's API.
    #[serde(default)]
    pub fetched: bool,
    /// The event type that a refused request gives. Anyone may have written it.
    pub claimed_event_type: Option<String>,
    /// With `search`: the first term's match, with some of the text around it.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    /// The part of `match` that matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_text: Option<String>,
}

impl Summary {
    /// Whether its sender got an error, and it has not been recovered.
    pub fn was_refused(&self) -> bool {
        self.reason.is_some_and(Reason::is_refusal) && !self.recovered
    }

    /// False if it may be forged.
    pub fn is_trusted(&self) -> bool {
        self.verification == Verification::Valid
            || (self.verification == Verification::Skipped && !self.was_refused())
    }
}

/// Deliveries, newest first.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub deliveries: Vec<Summary>,
    /// Pass it as `before` to go on; `null` at the end.
    pub next_before: Option<DeliveryId>,
}

/// All that is known of a delivery.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    #[serde(flatten)]
    pub details: Details,
    pub body_base64: String,
    /// `null` unless the body is UTF-8.
    pub body_text: Option<String>,
}

/// A delivery without its body.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    pub remote_address: Option<String>,
    /// `[name, value]` pairs in the order sent.
    #[schema(value_type = Vec<Vec<String>>)]
    pub headers: HeaderPairs,
    /// The newest 1,000 replays, oldest first.
    pub replays: Vec<DeliveryId>,
    /// The newest 1,000 duplicates, oldest first.
    pub duplicates: Vec<DeliveryId>,
    pub forwards: Vec<Forward>,
    /// The newest 1,000 attempts, oldest first.
    pub attempt_history: Vec<Attempt>,
}

/// A delivery's progress toward one destination.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forward {
    /// `null` for the URL of a one-off replay.
    pub destination_id: Option<DestinationId>,
    /// `null` for a pull destination.
    pub url: Option<String>,
    pub status: Status,
    pub attempts: u32,
    pub next_attempt_at: Option<Time>,
    /// Why it was skipped, or `dismissed`. A pending one is `cancelled` while its last attempt is in flight.
    pub reason: Option<Reason>,
    /// The newest attempt's error.
    pub error: Option<String>,
}

/// One try at a destination. `durationMs` is `null` while it runs, and if it was lost.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub attempt: u32,
    pub destination_id: Option<DestinationId>,
    pub url: String,
    pub started_at: Time,
    pub duration_ms: Option<i64>,
    pub status_code: Option<u16>,
    pub error: Option<String>,
    #[schema(value_type = Vec<Vec<String>>)]
    pub response_headers: HeaderPairs,
    /// The first 8 KiB of the response, as text, with gzip undone.
    pub response_body: Option<String>,
    /// If it was not accepted: the line of the response that says what went wrong.
    pub message: Option<String>,
    /// What a transform made of the request; `null` if it went as it arrived.
    pub sent: Option<super::SentRequest>,
}

/// The stored deliveries of one event type, replays and duplicates among them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredEventType {
    pub event_type: String,
    pub count: i64,
    pub first_at: Time,
    pub last_at: Time,
    /// The newest, leaving out replays where it can.
    pub sample_id: DeliveryId,
}
