//! Endpoints that catch up with their providers, and the events that they lack. Changes need the arrival lock.

use hookshelf_base::Time;
use hookshelf_core::api::CatchUpView;
use hookshelf_core::model::EndpointKey;
use hookshelf_core::rules::admit::EventHash;
use hookshelf_core::rules::catch_up::CatchUp;

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Row, Table, by_id, values};

/// An event that its provider has sent, and that may not have arrived.
#[derive(Clone, Debug)]
pub struct MissingEvent {
    pub endpoint: EndpointKey,
    pub hash: EventHash,
    pub event_id: String,
    pub hook_id: String,
    pub reference: String,
    /// When it was sent, in microseconds.
    pub position: i64,
    pub asks: u32,
    pub asked_at: Option<Time>,
}

macro_rules! select_state {
    ($rest:literal) => {
        concat!(
            "SELECT endpoint_id, set_at, started_at, holder, lease_until, listed_until, has_listed_all, failing_since,
             last_at, recovered, given_up, error FROM catch_up ",
            $rest
        )
    };
}

/// A query on one endpoint's missing events, by the index of their order.
macro_rules! of_endpoint {
    ($start:expr, $rest:literal) => {
        Dialects {
            sqlite: concat!(
                $start,
                " FROM missing_event INDEXED BY missing_in_order WHERE endpoint_id = :endpoint ",
                $rest
            ),
            postgres: concat!($start, " FROM missing_event WHERE endpoint_id + 0 = :endpoint ", $rest),
        }
    };
}

macro_rules! select_event {
    () => {
        "SELECT endpoint_id, hash, event_id, hook_id, reference, position, asks, asked_at"
    };
}

fn state(row: &Row<'_>) -> Result<(EndpointKey, CatchUp)> {
    let state = CatchUp {
        set_at: row.get("set_at")?,
        started_at: row.get("started_at")?,
        holder: row.get("holder")?,
        lease_until: row.get("lease_until")?,
        listed_until: row.get("listed_until")?,
        has_listed_all: row.get("has_listed_all")?,
        failing_since: row.get("failing_since")?,
        shown: CatchUpView {
            last_at: row.get("last_at")?,
            recovered: row.get("recovered")?,
            given_up: row.get("given_up")?,
            error: row.get("error")?,
        },
    };
    Ok((row.get("endpoint_id")?, state))
}

fn event(row: &Row<'_>) -> Result<MissingEvent> {
    Ok(MissingEvent {
        endpoint: row.get("endpoint_id")?,
        hash: row.get("hash")?,
        event_id: row.get("event_id")?,
        hook_id: row.get("hook_id")?,
        reference: row.get("reference")?,
        position: row.get("position")?,
        asks: row.get("asks")?,
        asked_at: row.get("asked_at")?,
    })
}

impl dyn Rows + '_ {
    pub(crate) fn all_catch_ups(&self) -> Result<Vec<(EndpointKey, CatchUp)>> {
        self.all(Table::CatchUp, select_state!("ORDER BY endpoint_id"), [], state)
    }

    pub(crate) fn catch_ups(&self, endpoints: &[EndpointKey]) -> Result<Vec<(EndpointKey, CatchUp)>> {
        self.found(Table::CatchUp, select_state!("WHERE endpoint_id = :id"), by_id(endpoints), state)
    }

    pub(crate) fn save_catch_up(&self, endpoint_id: EndpointKey, it: &CatchUp) -> Result<()> {
        let row = values![
            endpoint_id,
            set_at: it.set_at,
            started_at: it.started_at,
            holder: it.holder,
            lease_until: it.lease_until,
            listed_until: it.listed_until,
            has_listed_all: it.has_listed_all,
            failing_since: it.failing_since,
            last_at: it.shown.last_at,
            recovered: it.shown.recovered,
            given_up: it.shown.given_up,
            error: &it.shown.error
        ];
        self.change(Table::CatchUp, Change::InsertOrReplace, [row])
    }

    /// With the events that it lacks.
    pub(crate) fn remove_catch_up(&self, endpoint: EndpointKey) -> Result<()> {
        self.change(Table::CatchUp, Change::Delete, [values![endpoint_id: endpoint]])?;
        self.execute(
            Table::MissingEvent,
            "DELETE FROM missing_event WHERE endpoint_id = :endpoint",
            values![endpoint],
        )
    }

    /// The first `limit` after this position.
    pub(crate) fn missing_events(
        &self,
        endpoint: EndpointKey,
        after: i64,
        limit: usize,
    ) -> Result<Vec<MissingEvent>> {
        let sql = of_endpoint!(select_event!(), "AND position > :after ORDER BY position LIMIT :limit");
        self.all(Table::MissingEvent, sql, values![endpoint, after, limit], event)
    }

    pub(crate) fn count_missing(&self, endpoint: EndpointKey, from: i64, asks: u32) -> Result<i64> {
        let sql = of_endpoint!("SELECT count(*)", "AND position >= :from AND asks >= :asks");
        Ok(self.value(Table::MissingEvent, sql, values![endpoint, from, asks])?.unwrap_or(0))
    }

    /// Of all endpoints, the latest first.
    pub(crate) fn events_asked_since(&self, time: Time, limit: usize) -> Result<Vec<MissingEvent>> {
        let sql = concat!(
            select_event!(),
            " FROM missing_event WHERE asked_at >= :time ORDER BY asked_at DESC LIMIT :limit"
        );
        self.all(Table::MissingEvent, sql, values![time, limit], event)
    }

    /// Those of these that are still there, as they stand now.
    pub(crate) fn still_missing(&self, events: &[MissingEvent]) -> Result<Vec<MissingEvent>> {
        let sql =
            concat!(select_event!(), " FROM missing_event WHERE endpoint_id = :endpoint AND hash = :hash");
        let keys = events.iter().map(|it| values![endpoint: it.endpoint, hash: &it.hash.0[..]]);
        self.found(Table::MissingEvent, sql, keys, event)
    }

    /// One that is there already keeps its count of asks.
    pub(crate) fn add_missing(&self, events: &[MissingEvent]) -> Result<()> {
        let rows = events.iter().map(|it| {
            values![
                endpoint_id: it.endpoint,
                hash: &it.hash.0[..],
                event_id: &it.event_id,
                hook_id: &it.hook_id,
                reference: &it.reference,
                position: it.position,
                asks: it.asks
            ]
        });
        self.change(Table::MissingEvent, Change::InsertOrKeep, rows)
    }

    pub(crate) fn save_asks(&self, it: &MissingEvent, asked_at: Time) -> Result<()> {
        let row = values![endpoint_id: it.endpoint, hash: &it.hash.0[..], asks: it.asks, asked_at];
        self.change(Table::MissingEvent, Change::Update, [row])
    }

    pub(crate) fn remove_missing(&self, events: &[MissingEvent]) -> Result<()> {
        let keys = events.iter().map(|it| values![endpoint_id: it.endpoint, hash: &it.hash.0[..]]);
        self.change(Table::MissingEvent, Change::Delete, keys)
    }
}
