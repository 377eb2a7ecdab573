//! Event ids: which deliveries have them, and what is remembered once those are deleted.

use std::ops::RangeInclusive;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, EndpointKey};
use hookshelf_core::rules::admit::{EventHash, EventHistory, EventOwner};

use crate::backend::Rows;
use crate::sql::{Change, Named, Row, Table, values};
use crate::{DatabaseKind, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct EventKey<'a> {
    pub endpoint: EndpointKey,
    pub id: &'a str,
    pub hash: EventHash,
}

/// How a delivery relates to its event id: as the owner, as a replay, or as neither. It is one number, so that an
/// index can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EventRole(pub i64);

impl EventRole {
    /// A duplicate, or a delivery with no event id.
    pub(crate) const NONE: Self = Self(-2);
    pub(crate) const REPLAY: Self = Self(-1);
    /// An owner whose role says nothing of its URL, which only its request tells. Only SQLite has such rows.
    pub(crate) const OWNER_AT_UNKNOWN_URL: Self = Self(1);
    pub(crate) const OWNERS: RangeInclusive<Self> = Self::OWNER_AT_UNKNOWN_URL..=Self(i64::MAX);

    /// `owned` is the event that the delivery owns, if any.
    pub(crate) fn new(owned: Option<EventHash>, is_replay: bool) -> Self {
        owned.map_or(if is_replay { Self::REPLAY } else { Self::NONE }, Self::owner)
    }

    /// The role of an event's owner. It is derived from the event's hash, so owners of one id at
    /// different URLs differ.
    pub(crate) fn owner(hash: EventHash) -> Self {
        Self(((u128::from_be_bytes(hash.0) >> 65) as i64).max(2))
    }

    pub(crate) fn is_owner(self) -> bool {
        Self::OWNERS.contains(&self)
    }
}

/// What is kept of an event after its deliveries are deleted, so that a repeat is still seen as a duplicate. It holds
/// a hash of the event id, and not the id itself.
pub(crate) struct RememberedEvent {
    pub endpoint: EndpointKey,
    pub hash: EventHash,
    pub history: EventHistory,
    /// Its time to live counts from here. Writing it never lowers the stored one.
    pub received_at: Time,
}

fn remembered(row: &Row<'_>) -> Result<EventHistory> {
    let owner = |id: DeliveryId| -> Result<EventOwner> {
        Ok(EventOwner {
            id,
            first_received_at: row.get("owner_first_received_at")?,
            received_at: row.get("owner_received_at")?,
            is_open: row.get("owner_is_missed")?,
        })
    };
    Ok(EventHistory {
        owner: row.get::<Option<DeliveryId>>("owner_id")?.map(owner).transpose()?,
        served: unpack_ids(row.get("served")?).map(DestinationId).collect(),
        missed: Vec::new(),
    })
}

impl dyn Rows + '_ {
    /// For each event, the newest stored delivery that owns it.
    pub(crate) fn event_owners(&self, events: &[EventKey<'_>]) -> Result<Vec<Option<DeliveryId>>> {
        Ok(self.owners(events, 1)?.into_iter().map(|mut owners| owners.pop()).collect())
    }

    /// For each event, its owners and its replays.
    pub(crate) fn event_deliveries(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        let mut all = self.owners(events, usize::MAX)?;
        for ((event, replays), deliveries) in events.iter().zip(self.replays_with_id(events)?).zip(&mut all) {
            deliveries.extend(self.of_event(event, &replays)?);
        }
        Ok(all)
    }

    /// Those of these deliveries that exist, and have the event's endpoint, id and URL.
    pub(crate) fn of_event(&self, event: &EventKey<'_>, ids: &[DeliveryId]) -> Result<Vec<DeliveryId>> {
        let mut rows = self.deliveries(ids)?;
        rows.retain(|row| row.endpoint == event.endpoint && row.event.id.as_deref() == Some(event.id));
        let infos = self.request_infos(&rows.iter().map(|row| row.payload).collect::<Vec<_>>())?;
        let at_same_url = rows.iter().zip(infos).filter(|(_, info)| {
            info.as_ref().is_some_and(|info| EventHash::new(event.id, &info.target) == event.hash)
        });
        Ok(at_same_url.map(|(row, _)| row.id).collect())
    }

    /// A row has the event's hash as its key, or `id:` and the event id if its URL is not known.
    pub(crate) fn remembered_events(&self, events: &[EventKey<'_>]) -> Result<Vec<EventHistory>> {
        // Most databases have never deleted a delivery. Finding that out would cost PostgreSQL a round trip.
        let sql = "SELECT 1 FROM remembered_event LIMIT 1";
        if self.kind() == DatabaseKind::Sqlite
            && self.value::<i64>(Table::RememberedEvent, sql, [])?.is_none()
        {
            return Ok(vec![EventHistory::default(); events.len()]);
        }
        let sql = "SELECT owner_id, owner_first_received_at, owner_received_at, owner_is_missed, served
                   FROM remembered_event WHERE endpoint_id = :endpoint AND hash IN (:hash, :at_any_url)";
        let keys = events.iter().map(|it| {
            values![endpoint: it.endpoint, hash: &it.hash.0[..], at_any_url: format!("id:{}", it.id).into_bytes()]
        });
        let join = |mut history: EventHistory, part: EventHistory| {
            history.served.extend(part.served);
            part.owner.into_iter().for_each(|owner| history.add_owner(owner));
            history
        };
        let all = self.each(Table::RememberedEvent, sql, keys, remembered)?;
        Ok(all.into_iter().map(|parts| parts.into_iter().fold(EventHistory::default(), join)).collect())
    }

    pub(crate) fn remembers_events_before(&self, time: Time) -> Result<bool> {
        let oldest: Option<Time> =
            self.value(Table::RememberedEvent, "SELECT min(received_at) FROM remembered_event", [])?;
        Ok(oldest.is_some_and(|oldest| oldest < time))
    }

    pub(crate) fn remember_events(&self, events: &[RememberedEvent]) -> Result<()> {
        let update = Change::InsertOrUpdate(
            "received_at = greatest(remembered_event.received_at, excluded.received_at), owner_id = excluded.owner_id,
             owner_first_received_at = excluded.owner_first_received_at, owner_received_at = excluded.owner_received_at,
             owner_is_missed = excluded.owner_is_missed, served = excluded.served",
        );
        let rows = events.iter().map(|RememberedEvent { endpoint, hash, history, received_at }| {
            values![
                endpoint_id: *endpoint,
                hash: &hash.0[..],
                received_at: *received_at,
                owner_id: history.owner.map(|it| it.id),
                owner_first_received_at: history.owner.map(|it| it.first_received_at),
                owner_received_at: history.owner.map(|it| it.received_at),
                owner_is_missed: history.owner.map(|it| it.is_open),
                served: pack_ids(history.served.iter().map(|id| id.0))
            ]
        });
        self.change(Table::RememberedEvent, update, rows)
    }

    /// Removes `limit` remembered events at most, and returns how many. So does `forget_events_of`. Both need the
    /// arrival lock.
    pub(crate) fn forget_events_before(&self, time: Time, limit: usize) -> Result<usize> {
        let sql = "SELECT endpoint_id, hash FROM remembered_event WHERE received_at < :time ORDER BY received_at LIMIT :limit";
        self.forget_events(sql, values![time, limit])
    }

    pub(crate) fn forget_events_of(&self, endpoint: EndpointKey, limit: usize) -> Result<usize> {
        let sql = "SELECT endpoint_id, hash FROM remembered_event WHERE endpoint_id = :endpoint LIMIT :limit";
        self.forget_events(sql, values![endpoint, limit])
    }

    fn forget_events(&self, select: &'static str, values: [Named<'_>; 2]) -> Result<usize> {
        let keys = self.all(Table::RememberedEvent, select, values, |row| {
            Ok(values![endpoint_id: row.get::<EndpointKey>("endpoint_id")?, hash: row.get::<Vec<u8>>("hash")?])
        })?;
        let count = keys.len();
        self.change(Table::RememberedEvent, Change::Delete, keys).map(|()| count)
    }
}

/// Ids in one column, 8 bytes each.
pub(crate) fn pack_ids(ids: impl IntoIterator<Item = i64>) -> Vec<u8> {
    ids.into_iter().flat_map(i64::to_be_bytes).collect()
}

pub(crate) fn unpack_ids(bytes: &[u8]) -> impl Iterator<Item = i64> {
    bytes.as_chunks().0.iter().copied().map(i64::from_be_bytes)
}
