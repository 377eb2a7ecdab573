//! Row operations for attachments: the request that a transform made, and the response kept for a waiting sender.

use crate::model::{DeliveryId, Lease};
use crate::store::Result;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum AttachmentKind {
    Sent,
    Response,
}

pub struct Attachment {
    pub attempt: Lease,
    pub kind: AttachmentKind,
    pub bytes: Vec<u8>,
}

pub trait AttachmentRows {
    /// For each attempt.
    fn attachments(&self, attempts: &[Lease], kind: AttachmentKind) -> Result<Vec<Option<Vec<u8>>>>;
    /// Each replaces any of its attempt and kind.
    fn write_attachments(&self, attachments: &[Attachment]) -> Result<()>;
    /// The oldest deliveries before `before` that have a response.
    fn with_responses_before(&self, before: DeliveryId, limit: usize) -> Result<Vec<DeliveryId>>;
    fn remove_responses(&self, deliveries: &[DeliveryId]) -> Result<()>;
}
