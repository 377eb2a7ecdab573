//! Reads a request's body as bytes, within limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, web};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep, sleep_until};

use crate::budget::{Account, BYTES_PER_REQUEST, Reservation};
use crate::connection::{declared_length, headers_length};
use crate::error::ApiError;
use crate::state::State;

/// Once this much has arrived, the buffer grows straight to the declared length. Growing by steps would leave the
/// allocator with large blocks that it does not return to the system.
const GROWN_FREELY: usize = 256 << 10;
const LONGEST_STALL: Duration = Duration::from_secs(30);
const LONGEST_IN_ALL: Duration = Duration::from_secs(120);
const LONGEST_AFTER_STOP: Duration = Duration::from_secs(10);

/// A whole body, which counts against the budget for as long as `memory` lives.
#[derive(Clone, Default)]
pub(crate) struct Body {
    pub bytes: Bytes,
    pub memory: Option<Arc<Reservation>>,
}

pub(crate) struct BodyReader {
    stream: web::Payload,
    declared_length: usize,
    /// What is yet to be counted against the budget besides the body.
    overhead: usize,
    deadline: Instant,
    read: Vec<u8>,
    memory: Option<Reservation>,
    whole: Option<Body>,
}

impl BodyReader {
    pub(crate) fn new(request: &HttpRequest, stream: web::Payload, state: &State, account: Account) -> Self {
        Self {
            stream,
            declared_length: declared_length(request).unwrap_or(0),
            deadline: Instant::now() + LONGEST_IN_ALL,
            overhead: BYTES_PER_REQUEST + headers_length(request),
            read: Vec::new(),
            memory: Some(state.body_budget.reservation(account)),
            whole: None,
        }
    }

    /// Reads the body, or returns `None` if it is over `limit`. A later call with a higher limit continues the read.
    pub(crate) async fn read(&mut self, state: &State, limit: usize) -> Result<Option<Body>, ApiError> {
        let overhead = std::mem::take(&mut self.overhead);
        self.reserve(overhead)?;
        let mut cut_off = std::pin::pin!(async {
            state.stop.requested().await;
            sleep(LONGEST_AFTER_STOP).await;
        });
        while self.whole.is_none() && self.declared_length.max(self.read.len()) <= limit {
            let deadline = self.deadline;
            let chunk = tokio::select! {
                biased;
                chunk = self.stream.next() => chunk,
                () = async { sleep_until(deadline.min(Instant::now() + LONGEST_STALL)).await } => {
                    return Err(too_slow());
                }
                () = &mut cut_off => return Err(ApiError::stopping()),
            };
            match chunk {
                Some(Ok(chunk)) => {
                    self.reserve(chunk.len())?;
                    if self.read.len() > GROWN_FREELY {
                        // Should this fail, it goes on growing by steps.
                        let _ =
                            self.read.try_reserve_exact(self.declared_length.saturating_sub(self.read.len()));
                    }
                    self.read.extend_from_slice(&chunk);
                }
                Some(Err(_)) => return Err(cut_short()),
                None if self.read.len() < self.declared_length => return Err(cut_short()),
                None => {
                    let bytes = std::mem::take(&mut self.read).into();
                    self.whole = Some(Body { bytes, memory: self.memory.take().map(Arc::new) });
                }
            }
        }
        Ok(self.whole.clone().filter(|body| body.bytes.len() <= limit))
    }

    /// Memory is reserved as bytes arrive, so declaring a length and sending nothing costs others nothing.
    fn reserve(&mut self, bytes: usize) -> Result<(), ApiError> {
        if bytes == 0 || self.memory.as_mut().is_none_or(|memory| memory.grow(bytes)) {
            return Ok(());
        }
        Err(ApiError::overloaded("Too many large bodies are arriving at once."))
    }
}

fn too_slow() -> ApiError {
    let message = "The body stalled for 30 seconds, or took 120 in all. Nothing was stored; send it again.";
    ApiError::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", message)
}

fn cut_short() -> ApiError {
    let message = "The body ended early, or its chunks are malformed. Nothing was stored; send it again.";
    ApiError::new(StatusCode::BAD_REQUEST, "body_incomplete", message)
}
