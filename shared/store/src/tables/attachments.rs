//! Row operations for attachments: the request that a transform made, and the response kept for a waiting sender.

use hookshelf_core::model::{DeliveryId, Lease};

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Table, values};

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum AttachmentKind {
    Sent,
    Response,
}

pub(crate) struct Attachment {
    pub attempt: Lease,
    pub kind: AttachmentKind,
    pub bytes: Vec<u8>,
}

impl dyn Rows + '_ {
    /// For each attempt.
    pub(crate) fn attachments(
        &self,
        attempts: &[Lease],
        kind: AttachmentKind,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let sql = "SELECT bytes FROM attachment
                   WHERE delivery_id = :delivery_id AND destination_id = :destination_id AND number = :number AND kind = :kind";
        let keys = attempts.iter().map(|it| attempt_values!(it, kind));
        self.one_each(Table::Attachment, sql, keys, |row| row.get("bytes"))
    }

    /// Each replaces any of its attempt and kind.
    pub(crate) fn write_attachments(&self, attachments: &[Attachment]) -> Result<()> {
        let rows = attachments.iter().map(|it| attempt_values!(it.attempt, kind: it.kind, bytes: &it.bytes));
        self.change(Table::Attachment, Change::InsertOrReplace, rows)
    }

    /// The oldest deliveries before `before` that have a response.
    pub(crate) fn with_responses_before(&self, before: DeliveryId, limit: usize) -> Result<Vec<DeliveryId>> {
        let sql = Dialects {
            sqlite: "SELECT delivery_id FROM attachment INDEXED BY attachment_response
                     WHERE kind = 'response' AND delivery_id < :before ORDER BY delivery_id LIMIT :limit",
            postgres: "SELECT delivery_id FROM attachment
                       WHERE kind = 'response' AND delivery_id + 0 < :before ORDER BY delivery_id + 0 LIMIT :limit",
        };
        self.column(Table::Attachment, sql, values![before, limit])
    }

    pub(crate) fn remove_responses(&self, deliveries: &[DeliveryId]) -> Result<()> {
        let keys = deliveries.iter().map(|id| values![delivery_id: *id, kind: AttachmentKind::Response]);
        self.change(Table::Attachment, Change::Delete, keys)
    }
}
