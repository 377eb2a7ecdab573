//! A request exactly as it arrived.

use bytes::Bytes;
use hookshelf_base::body::{Body, Unreadable};
use hookshelf_base::credentials::mask_own_tokens;
use hookshelf_base::{Headers, Secret};

use super::Target;

/// The most that a body limit can be set to.
pub const LARGEST_BODY: usize = 64 << 20;

pub const SAMPLE_HEADER: &str = "x-hookshelf-sample";
pub(crate) const EDITED_HEADER: &str = "x-hookshelf-edited";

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

    /// Whether it was split from a batch.
    pub(crate) fn is_item(&self) -> bool {
        self.target.batch_arrival().is_some()
    }

    pub fn is_sample(&self) -> bool {
        self.remote_address.is_none() && self.headers.get(SAMPLE_HEADER).is_some()
    }

    /// hookshelf's own cookie and tokens are never stored or sent on. `admin` is `HOOKSHELF_ADMIN_TOKEN`.
    pub fn remove_own_credentials(&mut self, admin: Option<&Secret>) {
        self.headers.remove_own_credentials(admin);
        mask_own_tokens(&mut self.target.0, admin);
    }

    pub fn read_body(&self) -> Body<'_> {
        Body::read(&self.headers, &self.body)
    }

    /// The same request with another body.
    pub fn edited(mut self, body: Bytes) -> Self {
        if self.headers.get("content-length").is_some() {
            self.headers.set("content-length", body.len().to_string().as_bytes());
        }
        let read = Body::read(&self.headers, &body);
        if !read.is_converted() || read.unreadable() == Some(Unreadable::Damaged) {
            self.headers.retain(|name| name != "content-encoding");
        }
        // They are the original's, and no longer say anything true.
        self.headers.retain(|name| !name.starts_with("x-hookshelf-"));
        self.headers.push(EDITED_HEADER, b"1");
        Self { remote_address: None, body, ..self }
    }
}
