//! Attempts' attachments.

use super::damage::Part;
use super::{Sql, first_column};
use crate::model::{DeliveryId, Lease};
use crate::store::Result;
use crate::store::backend::{Attachment, AttachmentKind, AttachmentRows};

impl AttachmentRows for Sql<'_> {
    fn attachments(&self, attempts: &[Lease], kind: AttachmentKind) -> Result<Vec<Option<Vec<u8>>>> {
        let sql = "SELECT bytes FROM attachment
                   WHERE delivery_id = ? AND destination_id = ? AND number = ? AND kind = ?";
        self.each(sql, attempts, |select, it| {
            self.read_part(Part::Attempts(it.delivery), || {
                select.value((it.delivery, it.destination, it.attempt, <&str>::from(kind)))
            })
        })
    }

    fn write_attachments(&self, attachments: &[Attachment]) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO attachment VALUES (?, ?, ?, ?, ?)";
        self.each(sql, attachments, |insert, Attachment { attempt: it, kind, bytes }| {
            let row = (it.delivery, it.destination, it.attempt, <&str>::from(kind), bytes);
            self.write_part(Part::Attempts(it.delivery), || insert.run(row))
        })
        .map(drop)
    }

    fn with_responses_before(&self, before: DeliveryId, limit: usize) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT delivery_id FROM attachment INDEXED BY attachment_response
                   WHERE kind = 'response' AND delivery_id < ? ORDER BY delivery_id";
        self.prepare(sql)?.first(limit, [before], first_column)
    }

    fn remove_responses(&self, deliveries: &[DeliveryId]) -> Result<()> {
        let sql = "DELETE FROM attachment WHERE delivery_id = ? AND kind = 'response'";
        self.each(sql, deliveries, |delete, id| delete.run([id])).map(drop)
    }
}
