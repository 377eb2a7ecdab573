//! Deliveries, their forwards, and the requests that they share.

use bytes::Bytes;
use hookshelf_base::{Headers, Reason, Status, Time};
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey, ForwardKey, Payload, Target};
use hookshelf_core::outbound::Trust;
use hookshelf_core::rules::admit::EventHash;
use hookshelf_core::rules::rows::{DeliveryRow, DestinationRole, ForwardRow};
use hookshelf_signature::Event;

use super::EventRole;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Row, Table, by_id, values};
use crate::{Result, StoredBody};

/// SQLite copies a value that is bound or selected, so a larger body goes straight to and from its pages.
pub(crate) const LARGEST_COPIED_BODY: usize = 1 << 20;
const BODIES_AT_ONCE: i64 = 4 << 20;
/// With a reason, this stands for `skipped`. A host that is not yet upgraded can read it, and leaves it alone.
const STORED_AS_SKIPPED: Status = Status::Delivered;

/// The parts of a request that a list shows: its method, its path and query, and its content type.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    pub method: String,
    pub target: Target,
    pub content_type: Option<String>,
}

/// Never changed once stored. It has the id of the delivery that brought it.
#[derive(Clone, Debug)]
pub struct StoredRequest {
    pub info: RequestInfo,
    pub remote_address: Option<String>,
    pub headers: Headers,
    /// The bytes of a [`StoredBody`].
    pub body: Bytes,
}

impl StoredRequest {
    pub fn compress(Payload { method, target, remote_address, headers, body }: Payload) -> Self {
        let info = RequestInfo { method, target, content_type: headers.text("content-type") };
        Self { info, remote_address, headers, body: StoredBody::compress(body).bytes }
    }

    /// `body` is as it arrived.
    pub(crate) fn into_payload(self, body: Bytes) -> Payload {
        let Self { info: RequestInfo { method, target, .. }, remote_address, headers, .. } = self;
        Payload { method, target, remote_address, headers, body }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Relation {
    Replays,
    Duplicates,
    /// The other deliveries that share the request which this one brought.
    Copies,
}

pub(crate) struct NewDelivery<'a> {
    pub row: DeliveryRow,
    /// `None` for a copy.
    pub request: Option<&'a StoredRequest>,
    /// Set if it owns its event.
    pub event: Option<EventHash>,
    /// The destinations that each get a forward, due at once.
    pub destinations: Vec<DestinationId>,
}

impl NewDelivery<'_> {
    pub(crate) fn event_role(&self) -> EventRole {
        EventRole::new(self.event, self.row.replay_of.is_some())
    }
}

#[derive(Default)]
pub(crate) struct DeliveryChanges<'a> {
    /// In order of id. The last becomes the greatest id given out.
    pub added: Vec<NewDelivery<'a>>,
    /// Only the status, the two flags, `unverified_bytes` and `finished_at` ever change.
    pub changed: Vec<DeliveryRow>,
    pub changed_forwards: Vec<ForwardRow>,
    /// With its forwards and attempts, and with its request unless another delivery shares that.
    pub removed: Vec<DeliveryRow>,
}

pub(crate) type VisitBody<'v> = &'v mut dyn FnMut(usize, Target, Headers, &[u8]);

macro_rules! select_request {
    ($body:literal) => {
        concat!(
            "SELECT method, target, content_type, remote_address, headers",
            $body,
            " FROM payload WHERE id = :id"
        )
    };
}

/// Cuts rows into runs whose bodies may be in memory together. From PostgreSQL, a statement's result comes whole.
pub(crate) fn in_batches_of_bytes(rows: &[DeliveryRow]) -> impl Iterator<Item = &[DeliveryRow]> {
    let mut bytes = 0;
    rows.chunk_by(move |last, _| {
        bytes = if bytes + last.size < BODIES_AT_ONCE { bytes + last.size + 1 } else { 0 };
        bytes > 0
    })
}

fn delivery(row: &Row<'_>) -> Result<DeliveryRow> {
    Ok(DeliveryRow {
        id: row.get("id")?,
        endpoint: row.get("endpoint_id")?,
        payload: row.get("payload_id")?,
        received_at: row.get("received_at")?,
        size: row.get("size")?,
        unverified_bytes: row.get("unverified_bytes")?,
        status: row.get("status")?,
        is_unresolved: row.get("unresolved")?,
        is_refused: row.get("refused")?,
        reason: row.get("reason")?,
        trust: Trust {
            verification: row.get("verification")?,
            provider: row.get("provider")?,
            signing: row.get("signing")?,
        },
        event: Event { id: row.get("event_id")?, kind: row.get("event_type")? },
        owns_event: row.get::<EventRole>("holds_event")?.is_owner(),
        replay_of: row.get("replay_of")?,
        bulk_status: row.get("bulk_status")?,
        duplicate_of: row.get("duplicate_of")?,
        split_of: row.get("split_of")?,
        finished_at: row.get("finished_at")?,
    })
}

fn forward(row: &Row<'_>) -> Result<ForwardRow> {
    let flag = |name: &str| row.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let (status, reason): (Status, Option<Reason>) = (row.get("status")?, row.get("reason")?);
    Ok(ForwardRow {
        key: ForwardKey { delivery: row.get("delivery_id")?, destination: row.get("destination_id")? },
        status: if status == STORED_AS_SKIPPED && reason.is_some() { Status::Skipped } else { status },
        reason,
        next_attempt_at: row.get("next_attempt_at")?,
        is_leased: row.get("leased")?,
        attempts: row.get("attempts")?,
        failures: row.get("failures")?,
        lost_in_a_row: row.get("lost_in_a_row")?,
        is_replayed: row.get("replayed")?,
        role: DestinationRole {
            is_one_off: flag("one_off")?,
            is_pull: flag("pull")?,
            is_deleted: flag("deleted")?,
        },
    })
}

fn request_info(row: &Row<'_>) -> Result<RequestInfo> {
    Ok(RequestInfo {
        method: row.get("method")?,
        target: row.get("target")?,
        content_type: row.get("content_type")?,
    })
}

fn request_without_body(row: &Row<'_>) -> Result<StoredRequest> {
    let info = request_info(row)?;
    Ok(StoredRequest {
        info,
        remote_address: row.get("remote_address")?,
        headers: row.get("headers")?,
        body: Bytes::new(),
    })
}

impl dyn Rows + '_ {
    /// The greatest id given out so far.
    pub(crate) fn last_delivery_id(&self) -> Result<DeliveryId> {
        Ok(self
            .value(Table::Counter, "SELECT value FROM counter WHERE name = 'delivery'", [])?
            .unwrap_or_default())
    }

    /// Those that exist, in the order asked for.
    pub(crate) fn deliveries(&self, ids: &[DeliveryId]) -> Result<Vec<DeliveryRow>> {
        let sql = "SELECT id, endpoint_id, payload_id, received_at, size, unverified_bytes, status, unresolved, refused,
                          reason, verification, provider, signing, event_id, event_type, holds_event, replay_of,
                          bulk_status, duplicate_of, split_of, finished_at
                   FROM delivery WHERE id = :id";
        self.found(Table::Delivery, sql, by_id(ids), delivery)
    }

    /// For each delivery, in order of destination.
    pub(crate) fn forwards(&self, ids: &[DeliveryId]) -> Result<Vec<Vec<ForwardRow>>> {
        macro_rules! joined_to {
            ($destination:literal) => {
                concat!(
                    "SELECT delivery_id, destination_id, status, next_attempt_at, leased, attempts, failures, lost_in_a_row,
                       replayed, reason, id IS NOT NULL AND name IS NULL AS one_off, pull, deleted
                     FROM forward LEFT JOIN ",
                    $destination,
                    " WHERE delivery_id = :id ORDER BY destination_id"
                )
            };
        }
        let sql = Dialects {
            sqlite: joined_to!("destination ON id = destination_id"),
            postgres: joined_to!(
                "LATERAL (SELECT id, name, pull, deleted FROM destination WHERE id = destination_id OFFSET 0) role ON true"
            ),
        };
        self.each(Table::Forward, sql, by_id(ids), forward)
    }

    /// For each delivery the newest `limit`, newest first.
    pub(crate) fn related(
        &self,
        ids: &[DeliveryId],
        relation: Relation,
        limit: usize,
    ) -> Result<Vec<Vec<DeliveryId>>> {
        macro_rules! newest {
            ($condition:literal) => {
                Dialects {
                    sqlite: concat!(
                        "SELECT id FROM delivery WHERE ",
                        $condition,
                        " ORDER BY id DESC LIMIT :limit"
                    ),
                    postgres: concat!(
                        "SELECT id FROM delivery WHERE ",
                        $condition,
                        " ORDER BY id + 0 DESC LIMIT :limit"
                    ),
                }
            };
        }
        let sql = match relation {
            Relation::Replays => newest!("replay_of = :of"),
            Relation::Duplicates => newest!("duplicate_of = :of"),
            Relation::Copies => newest!("payload_id = :of AND payload_id != id"),
        };
        self.each(Table::Delivery, sql, ids.iter().map(|id| values![of: *id, limit]), Row::only)
    }

    /// Those that finished before `before`, longest ago first. It starts just after this finish time and id.
    pub(crate) fn finished_between(
        &self,
        (time, id): (Time, DeliveryId),
        before: Time,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = Dialects {
            sqlite: "SELECT id FROM delivery INDEXED BY delivery_finished
                     WHERE finished_at >= :time AND finished_at < :before AND (finished_at > :time OR id > :id)
                     ORDER BY finished_at, id LIMIT :limit",
            postgres: "SELECT id FROM delivery WHERE (finished_at, id + 0) > (:time, :id) AND finished_at < :before
                       ORDER BY finished_at, id + 0 LIMIT :limit",
        };
        self.undamaged(limit, |limit| self.column(Table::Delivery, sql, values![time, id, before, limit]))
    }

    /// The first `limit`, oldest first.
    pub(crate) fn arrivals_after(
        &self,
        id: DeliveryId,
        endpoint: Option<EndpointKey>,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT id FROM delivery WHERE id > :id AND (endpoint_id = :endpoint OR :endpoint IS NULL)
                   ORDER BY id LIMIT :limit";
        self.undamaged(limit, |limit| self.column(Table::Delivery, sql, values![id, endpoint, limit]))
    }

    /// The first `limit` ids that `find` gives, without those of deliveries that cannot be worked on.
    pub(super) fn undamaged(
        &self,
        limit: usize,
        find: impl FnOnce(usize) -> Result<Vec<DeliveryId>>,
    ) -> Result<Vec<DeliveryId>> {
        let ids = find(limit.saturating_add(self.damaged_rows()))?;
        Ok(ids.into_iter().filter(|id| !self.is_damaged(*id)).take(limit).collect())
    }

    pub(crate) fn request_infos(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<RequestInfo>>> {
        let sql = "SELECT method, target, content_type FROM payload WHERE id = :id";
        self.one_each(Table::Payload, sql, by_id(payloads), request_info)
    }

    /// With an empty `body`.
    pub(crate) fn requests_without_body(
        &self,
        payloads: &[DeliveryId],
    ) -> Result<Vec<Option<StoredRequest>>> {
        self.one_each(Table::Payload, select_request!(""), by_id(payloads), request_without_body)
    }

    pub(crate) fn requests(&self, payloads: &[DeliveryId]) -> Result<Vec<Option<StoredRequest>>> {
        let sql = Dialects {
            sqlite: select_request!(", id, iif(length(body) <= :largest, body, NULL) AS body"),
            postgres: select_request!(", id, body"),
        };
        let keys = payloads.iter().map(|&id| values![id, largest: LARGEST_COPIED_BODY]);
        self.one_each(Table::Payload, sql, keys, |row| {
            let (request, id) = (request_without_body(row)?, row.get("id")?);
            let body: Option<Vec<u8>> = row.get("body")?;
            Ok(StoredRequest { body: body.map_or_else(|| self.large_body(id), Ok)?.into(), ..request })
        })
    }

    /// Lends each one's target, headers and stored body to `visit`, with its index in `rows`.
    pub(crate) fn visit_bodies(&self, rows: &[DeliveryRow], visit: VisitBody<'_>) -> Result<()> {
        let sql = "SELECT target, headers, body FROM payload WHERE id = :id";
        let mut first = 0;
        for batch in in_batches_of_bytes(rows) {
            let payloads = Vec::from_iter(batch.iter().map(|row| row.payload));
            self.visit_each(Table::Payload, sql, &by_id(&payloads).collect(), &mut |index, row| {
                visit(first + index, row.get("target")?, row.get("headers")?, row.get("body")?);
                Ok(())
            })?;
            first += batch.len();
        }
        Ok(())
    }

    pub(crate) fn write_deliveries(&self, changes: &DeliveryChanges<'_>, now: Time) -> Result<()> {
        self.before_writing(changes)?;
        self.insert_deliveries(&changes.added, now)?;
        let changed = changes.changed.iter().map(|row| {
            values![
                id: row.id,
                status: row.status,
                unresolved: row.is_unresolved,
                refused: row.is_refused,
                unverified_bytes: row.unverified_bytes,
                finished_at: row.finished_at
            ]
        });
        self.change(Table::Delivery, Change::Update, changed)?;
        let changed = changes.changed_forwards.iter().map(|forward| {
            values![
                delivery_id: forward.key.delivery,
                destination_id: forward.key.destination,
                status: if forward.status == Status::Skipped { STORED_AS_SKIPPED } else { forward.status },
                reason: forward.reason,
                next_attempt_at: forward.next_attempt_at,
                leased: forward.is_leased,
                attempts: forward.attempts,
                failures: forward.failures,
                lost_in_a_row: forward.lost_in_a_row,
                replayed: forward.is_replayed
            ]
        });
        self.change(Table::Forward, Change::Update, changed)?;
        self.remove_deliveries(&changes.removed)
    }

    fn insert_deliveries(&self, added: &[NewDelivery<'_>], now: Time) -> Result<()> {
        let Some(last) = added.last() else { return Ok(()) };
        let requests = added.iter().filter_map(|new| {
            let StoredRequest { info, remote_address, headers, body } = new.request?;
            Some(values![
                id: new.row.id,
                method: &info.method,
                target: &info.target.0,
                content_type: &info.content_type,
                remote_address,
                headers: &headers.0,
                body: &body[..]
            ])
        });
        self.change(Table::Payload, Change::Insert, requests)?;
        let deliveries = added.iter().map(|new @ NewDelivery { row, .. }| {
            values![
                id: row.id,
                endpoint_id: row.endpoint,
                payload_id: row.payload,
                received_at: row.received_at,
                size: row.size,
                unverified_bytes: row.unverified_bytes,
                status: row.status,
                reason: row.reason,
                refused: row.is_refused,
                verification: row.trust.verification,
                provider: &row.trust.provider,
                signing: row.trust.signing,
                event_id: &row.event.id,
                event_type: &row.event.kind,
                holds_event: new.event_role(),
                replay_of: row.replay_of,
                bulk_status: row.bulk_status,
                duplicate_of: row.duplicate_of,
                split_of: row.split_of,
                finished_at: row.finished_at
            ]
        });
        self.change(Table::Delivery, Change::Insert, deliveries)?;
        let forwards = added.iter().flat_map(|new| {
            new.destinations
                .iter()
                .map(|to| values![delivery_id: new.row.id, destination_id: *to, next_attempt_at: now])
        });
        self.change(Table::Forward, Change::Insert, forwards)?;
        self.change(Table::Counter, Change::InsertOrReplace, [values![name: "delivery", value: last.row.id]])
    }

    fn remove_deliveries(&self, removed: &[DeliveryRow]) -> Result<()> {
        // `OFFSET 0` keeps PostgreSQL from making a join of each lookup.
        const IS_UNSHARED: &str = "NOT EXISTS (SELECT 1 FROM delivery WHERE id = payload.id LIMIT 1 OFFSET 0)
            AND NOT EXISTS (SELECT 1 FROM delivery WHERE payload_id = payload.id AND payload_id != id LIMIT 1 OFFSET 0)";
        for table in [Table::Forward, Table::Attempt, Table::Response, Table::Attachment] {
            self.change(table, Change::Delete, removed.iter().map(|row| values![delivery_id: row.id]))?;
        }
        self.change(Table::Delivery, Change::Delete, removed.iter().map(|row| values![id: row.id]))?;
        self.change(
            Table::Payload,
            Change::DeleteIf(IS_UNSHARED),
            removed.iter().map(|row| values![id: row.payload]),
        )
    }
}
