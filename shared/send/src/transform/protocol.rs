//! What a worker and its parent say to each other. A message is two lengths, then JSON, then a body's bytes.

use std::time::Duration;

use hookshelf_core::model::DeliveryId;
use hookshelf_core::outbound::Edits;
use serde::{Deserialize, Serialize};

/// The hidden command that makes the binary a worker.
pub const COMMAND: &str = "transform-worker";
/// Of the processor, so that a busy machine fails no script.
pub const TIME_LIMIT: Duration = Duration::from_secs(1);
pub const MEMORY_LIMIT: usize = 128 << 20;
/// A worker exits with this when a script passes its time inside a native function.
pub const OUT_OF_TIME: i32 = 3;
pub const LENGTHS_BYTES: usize = 8;

/// It comes with the request's body.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub script: String,
    /// Without one, the script is only loaded.
    pub input: Option<Input>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    #[serde(flatten)]
    pub request: Edits,
    pub event_type: Option<String>,
    pub event_id: Option<String>,
    pub delivery_id: DeliveryId,
}

/// It comes with the new body, if there is one.
#[derive(Serialize, Deserialize)]
pub struct Output {
    /// `None` if the script cancelled, or was only loaded.
    pub result: Result<Option<Changes>, Fault>,
    pub logs: Vec<String>,
    /// The worker must not be used again.
    pub is_spent: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Changes {
    pub request: Edits,
    pub has_new_body: bool,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("The transform failed: {0}. Fix the script, then replay.")]
    Script(String),
    /// It is not the script's fault, so it is worth another try.
    #[error("The transform could not be run ({0}). Check the machine's memory and its limit on processes.")]
    Worker(String),
}

pub fn out_of_time() -> String {
    format!("it ran for longer than its limit of {} s", TIME_LIMIT.as_secs())
}

/// All of a message that comes before its body.
pub fn start_of_message(message: &impl Serialize, body: &[u8]) -> std::io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok([&(json.len() as u32).to_le_bytes()[..], &(body.len() as u32).to_le_bytes(), &json].concat())
}

/// Buffers for a message's JSON and its body.
pub fn buffers_for([a, b, c, d, body @ ..]: [u8; LENGTHS_BYTES]) -> [Vec<u8>; 2] {
    [[a, b, c, d], body].map(|length| vec![0; u32::from_le_bytes(length) as usize])
}
