//! Attempts' attachments.

use super::Sql;
use super::attempts::keys;
use super::values::{column, first_column, limit};
use crate::model::{DeliveryId, Lease};
use crate::store::Result;
use crate::store::backend::{Attachment, AttachmentKind, AttachmentRows};

impl AttachmentRows for Sql<'_> {
    fn attachments(&self, attempts: &[Lease], kind: AttachmentKind) -> Result<Vec<Option<Vec<u8>>>> {
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bigint[], $3::bigint[])
                       WITH ORDINALITY wanted (delivery, destination, attempt, place),
                   LATERAL (SELECT bytes FROM attachment
                            WHERE (delivery_id, destination_id, number, kind) = (delivery, destination, attempt, $4)
                                OFFSET 0) found";
        let [deliveries, destinations, numbers] = keys(&column(attempts, |lease| (*lease, ())));
        self.one_each(
            attempts.len(),
            sql,
            &[&deliveries, &destinations, &numbers, &<&str>::from(kind)],
            first_column,
        )
    }

    fn write_attachments(&self, attachments: &[Attachment]) -> Result<()> {
        let [deliveries, destinations, numbers] = keys(&column(attachments, |it| (it.attempt, ())));
        let (kinds, bytes) =
            (column(attachments, |it| <&str>::from(it.kind)), column(attachments, |it| &it.bytes));
        self.execute_for(
            attachments,
            "INSERT INTO attachment
             SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::text[], $5::bytea[])
             ON CONFLICT (delivery_id, destination_id, number, kind) DO UPDATE SET bytes = excluded.bytes",
            &[&deliveries, &destinations, &numbers, &kinds, &bytes],
        )
    }

    fn with_responses_before(&self, before: DeliveryId, count: usize) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT delivery_id FROM attachment WHERE kind = 'response' AND delivery_id + 0 < $1
                   ORDER BY delivery_id + 0 LIMIT $2";
        self.all(sql, &[&before, &limit(count)], first_column)
    }

    fn remove_responses(&self, deliveries: &[DeliveryId]) -> Result<()> {
        self.execute(
            "DELETE FROM attachment WHERE delivery_id = ANY($1) AND kind || '' = 'response'",
            &[&deliveries],
        )
    }
}
