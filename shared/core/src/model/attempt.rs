//! One attempt to send a delivery: the right to make it, and how it ended.

use std::time::Duration;

use hookshelf_base::body::{Body, Unreadable};
use hookshelf_base::{Headers, Status, Time};

use super::{DeliveryId, DestinationId, ForwardKey};

/// The right to make one attempt, and to settle it as long as no newer one exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lease {
    pub delivery: DeliveryId,
    pub destination: DestinationId,
    pub attempt: u32,
}

impl Lease {
    pub fn forward(&self) -> ForwardKey {
        ForwardKey { delivery: self.delivery, destination: self.destination }
    }
}

/// What the destination's response, or the lack of one, calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    /// The destination's transform chose to send nothing.
    Cancelled,
    Failed,
    /// `after` is the wait that the destination asked for.
    Retry {
        after: Option<Duration>,
    },
}

impl Verdict {
    /// For a fault of hookshelf's own that kept the request from being sent. It uses up no attempt, and is no sign
    /// that the app is down.
    pub const RETRY_UNSENT: Self = Self::Retry { after: Some(Duration::ZERO) };

    pub fn is_success(self) -> bool {
        matches!(self, Self::Delivered | Self::Cancelled)
    }
}

/// What a forwarder saw of an attempt that it made.
#[derive(Clone, Debug)]
pub struct AttemptReport {
    pub verdict: Verdict,
    pub duration: Duration,
    pub status_code: Option<u16>,
    pub error: Option<String>,
    pub response_headers: Headers,
    pub response_body: Option<Vec<u8>>,
}

impl AttemptReport {
    /// How much of a response's body, and of its headers, the history keeps.
    pub const KEPT_BODY_BYTES: usize = 8 << 10;

    /// For an attempt that got no response.
    pub fn unsent(verdict: Verdict, error: Option<String>) -> Self {
        let (duration, response_headers) = (Duration::ZERO, Headers::default());
        Self { verdict, duration, status_code: None, error, response_headers, response_body: None }
    }

    /// A response's body for people to read. The sender's `Accept-Encoding` reaches the app, so it may be compressed.
    pub fn body_text(headers: &Headers, body: &[u8]) -> String {
        let read = Body::read_up_to(headers, body, Self::KEPT_BODY_BYTES);
        match read.unreadable() {
            // A listener reports text that it has unpacked already.
            Some(Unreadable::Damaged | Unreadable::UnknownCoding) if str::from_utf8(body).is_ok() => {
                String::from_utf8_lossy(body).into()
            }
            Some(cause) if read.bytes().is_empty() || cause == Unreadable::UnknownCoding => {
                format!("[not shown: {cause}]")
            }
            _ => String::from_utf8_lossy(read.bytes()).into(),
        }
    }

    /// Whether hookshelf lacked what it needs to send, such as a file descriptor.
    pub fn is_own_trouble(&self) -> bool {
        self.verdict == Verdict::RETRY_UNSENT && self.status_code.is_none()
    }

    /// A connection fault, a timeout, or a proxy's word that nothing is behind it.
    pub(crate) fn shows_app_down(&self) -> bool {
        matches!(
            (self.verdict, self.status_code),
            (Verdict::Retry { after: None }, None) | (Verdict::Retry { .. }, Some(502..=504))
        )
    }
}

/// What a forwarder did with its lease.
#[derive(Clone, Debug)]
pub enum LeaseOutcome {
    Attempted(AttemptReport),
    /// Nothing was sent, so the attempt is removed from the history and the forward is due again.
    NotStarted,
}

/// What became of a forward when its attempt was settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettledForward {
    Finished(Status),
    DueAt(Time),
    /// A newer attempt exists, or the delivery is gone. Nothing was changed.
    Superseded,
}
