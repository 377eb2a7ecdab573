//! A request exactly as it arrived.

use bytes::Bytes;

use super::{Headers, Target};
use crate::base::body::is_gzip;

/// The most that a body limit can be set to.
pub const LARGEST_BODY: usize = 64 << 20;

pub const EDITED_HEADER: &str = "x-hookshelf-edited";

/// Never changed once stored; replays share it.
#[derive(Clone, Debug)]
pub struct Payload {
    pub method: String,
    pub target: Target,
    /// `None` for a sample or an edit, which no one sent.
    pub remote_address: Option<String>,
    pub headers: Headers,
    pub body: Bytes,
}

impl Payload {
    /// Whether this is an edited replay. The header alone is not proof, since a sender can set it, but a request from
    /// a sender always has a remote address.
    pub fn is_edited(&self) -> bool {
        self.remote_address.is_none() && self.headers.get(EDITED_HEADER).is_some()
    }

    /// The same request with another body.
    pub(crate) fn edited(mut self, body: Bytes) -> Self {
        if self.headers.get("content-length").is_some() {
            self.headers.set("content-length", body.len().to_string().as_bytes());
        }
        if is_gzip(&self.body) && !is_gzip(&body) {
            self.headers.retain(|name| name != "content-encoding");
        }
        // They are the original's, and no longer say anything true.
        self.headers.retain(|name| !name.starts_with("x-hookshelf-"));
        self.headers.push(EDITED_HEADER, b"1");
        Self { remote_address: None, body, ..self }
    }
}
