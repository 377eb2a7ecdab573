//! Forwards' places in line. Only the holder of their destination's lock changes them.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::model::{DeliveryId, DestinationId, ForwardKey};
use hookshelf_core::rules::lines::{Place, PlaceState};
use hookshelf_core::rules::rows::DeliveryState;
use hookshelf_core::rules::schedule::{QueueDepths, QueueFronts, QueuedForward};

use crate::Result;
use crate::backend::Rows;
use crate::sql::{Change, Dialects, Row, Table, values};

/// A query on one destination's places, by one index. The number is the one in that index's expression on PostgreSQL.
macro_rules! by_index {
    ($index:literal, $number:literal, $columns:expr, $rest:literal $(, $last_key:literal, $end:literal)?) => {
        Dialects {
            sqlite: concat!(
                "SELECT ", $columns, " FROM place INDEXED BY ", $index, " WHERE destination_id = :destination AND ",
                $rest $(, $last_key, $end)?
            ),
            postgres: concat!(
                "SELECT ", $columns, " FROM place WHERE destination_id + ", $number, " = :destination::bigint + ", $number,
                " AND ", $rest $(, $last_key, " + 0", $end)?
            ),
        }
    };
}

macro_rules! columns {
    () => {
        "delivery_id, state, due_at, lane, position, burst, burst_began_at, account, turn"
    };
}

fn place(row: &Row<'_>) -> Result<Place> {
    Ok(Place {
        delivery: row.get("delivery_id")?,
        state: row.get("state")?,
        due_at: row.get("due_at")?,
        lane: row.get("lane")?,
        position: row.get("position")?,
        burst: row.get("burst")?,
        burst_began_at: row.get("burst_began_at")?,
        account: row.get("account")?,
        turn: row.get("turn")?,
    })
}

impl dyn Rows + '_ {
    /// For each of `depths`, the fronts of the destination's queues and of its places.
    pub(crate) fn fronts(&self, depths: &[QueueDepths]) -> Result<Vec<QueueFronts>> {
        if depths.iter().all(|it| it.ready + it.parked == 0) {
            return self.queue_fronts(depths);
        }
        self.read_ahead(&|| {
            depths.iter().try_for_each(|it| self.add_places(it, &mut QueueFronts::default()))
        });
        let mut all = self.queue_fronts(depths)?;
        depths.iter().zip(&mut all).try_for_each(|(depths, fronts)| self.add_places(depths, fronts))?;
        Ok(all)
    }

    fn add_places(&self, depths: &QueueDepths, fronts: &mut QueueFronts) -> Result<()> {
        let QueueDepths { destination, ready, parked, .. } = *depths;
        let sql = if ready > 0 {
            let sql = by_index!("place_timed", 2, "due_at", "state = 3 ORDER BY due_at LIMIT 1");
            fronts.next_timed_at = self.value(Table::Place, sql, values![destination])?;
            by_index!(
                "place_ready",
                1,
                "delivery_id",
                "state = 2 ORDER BY turn, ",
                "delivery_id",
                " LIMIT :limit"
            )
        } else if parked > 0 {
            "SELECT delivery_id, due_at FROM place WHERE destination_id = :destination AND state >= 2
             ORDER BY delivery_id LIMIT :limit"
                .into()
        } else {
            return Ok(());
        };
        let limit = (ready + parked).saturating_add(self.damaged_rows());
        let found = self.all(Table::Place, sql, values![destination, limit], |row| {
            Ok(QueuedForward {
                key: ForwardKey { delivery: row.get("delivery_id")?, destination },
                // An untried forward is due whatever its time, and with equal times the ready ones keep their turns.
                next_attempt_at: if ready > 0 { Time(i64::MAX) } else { row.get("due_at")? },
                is_leased: false,
                attempts: 0,
            })
        })?;
        fronts
            .parked
            .extend(found.into_iter().filter(|it| !self.is_damaged(it.key.delivery)).take(ready + parked));
        Ok(())
    }

    /// Those that have one.
    pub(crate) fn places(&self, destination: DestinationId, ids: &[DeliveryId]) -> Result<Vec<Place>> {
        let sql = concat!(
            "SELECT ",
            columns!(),
            " FROM place WHERE destination_id = :destination AND delivery_id = :id"
        );
        self.found(Table::Place, sql, ids.iter().map(|id| values![destination, id: *id]), place)
    }

    /// When each of their parked forwards is due, unless it is blocked.
    pub(crate) fn timed<'d>(
        &self,
        deliveries: impl IntoIterator<Item = &'d DeliveryState>,
    ) -> Result<HashMap<ForwardKey, Time>> {
        let sql = "SELECT destination_id, delivery_id, due_at FROM place
                   WHERE destination_id = :destination AND delivery_id = :id AND state < 4";
        let parked = deliveries.into_iter().flat_map(|it| &it.forwards).filter(|it| it.is_parked());
        let found = self.found(
            Table::Place,
            sql,
            parked.map(|it| values![destination: it.key.destination, id: it.key.delivery]),
            |row| {
                Ok((
                    ForwardKey { delivery: row.get("delivery_id")?, destination: row.get("destination_id")? },
                    row.get("due_at")?,
                ))
            },
        );
        Ok(found?.into_iter().collect())
    }

    /// The oldest `limit`, in any state.
    pub(crate) fn placed(&self, destination: DestinationId, limit: usize) -> Result<Vec<DeliveryId>> {
        let sql = "SELECT delivery_id FROM place WHERE destination_id = :destination ORDER BY delivery_id LIMIT :limit";
        self.column(Table::Place, sql, values![destination, limit])
    }

    /// Of each lane, the place that is not blocked and the first that is.
    pub(crate) fn lane_fronts(&self, destination: DestinationId, lanes: &[i64]) -> Result<Vec<Place>> {
        let sql = by_index!(
            "place_lane",
            3,
            columns!(),
            "lane = :lane ORDER BY blocked, position, ",
            "delivery_id",
            " LIMIT 2"
        );
        Ok(self
            .each(Table::Place, sql, lanes.iter().map(|lane| values![destination, lane: *lane]), place)?
            .concat())
    }

    /// For each lane.
    pub(crate) fn count_blocked(&self, destination: DestinationId, lanes: &[i64]) -> Result<Vec<i64>> {
        let sql = by_index!("place_lane", 3, "count(*) AS waiting", "lane = :lane AND blocked = true");
        self.found(Table::Place, sql, lanes.iter().map(|lane| values![destination, lane: *lane]), |row| {
            row.get("waiting")
        })
    }

    /// The places that stand for these bursts.
    pub(crate) fn burst_places(&self, destination: DestinationId, bursts: &[i64]) -> Result<Vec<Place>> {
        let sql = by_index!("place_burst", 4, columns!(), "burst = :burst");
        self.found(Table::Place, sql, bursts.iter().map(|burst| values![destination, burst: *burst]), place)
    }

    /// The first `limit` timed places that are due.
    pub(crate) fn due_places(
        &self,
        destination: DestinationId,
        now: Time,
        limit: usize,
    ) -> Result<Vec<Place>> {
        let sql = by_index!(
            "place_timed",
            2,
            columns!(),
            "state = 3 AND due_at <= :now ORDER BY due_at LIMIT :limit"
        );
        self.all(Table::Place, sql, values![destination, now, limit], place)
    }

    /// Among the ready places, the first turn of all and the last of each of these accounts.
    pub(crate) fn turns(
        &self,
        destination: DestinationId,
        accounts: &[i64],
    ) -> Result<(Option<i64>, HashMap<i64, i64>)> {
        let first = by_index!("place_ready", 1, "turn", "state = 2 ORDER BY turn LIMIT 1");
        let last = by_index!(
            "place_account",
            5,
            "account, turn",
            "state = 2 AND account = :account ORDER BY turn DESC LIMIT 1"
        );
        let read = || {
            let accounts = accounts.iter().map(|account| values![destination, account: *account]);
            let last =
                self.found(Table::Place, last, accounts, |row| Ok((row.get("account")?, row.get("turn")?)));
            Ok((self.value(Table::Place, first, values![destination])?, last?.into_iter().collect()))
        };
        self.read_ahead(&|| read().map(drop));
        read()
    }

    /// The first `limit` retries after this delivery, in order of arrival.
    pub(crate) fn retries_after(
        &self,
        destination: DestinationId,
        after: DeliveryId,
        limit: usize,
    ) -> Result<Vec<DeliveryId>> {
        let sql = Dialects {
            sqlite: "SELECT delivery_id FROM forward INDEXED BY forward_retried WHERE destination_id = :destination
                     AND attempts > 0 AND leased = 0 AND next_attempt_at IS NOT NULL AND delivery_id > :after
                     ORDER BY delivery_id LIMIT :limit",
            postgres: "SELECT delivery_id FROM forward WHERE destination_id = :destination
                       AND attempts > 0 AND NOT leased AND next_attempt_at IS NOT NULL AND delivery_id + 0 > :after
                       ORDER BY delivery_id + 0 LIMIT :limit",
        };
        self.undamaged(limit, |limit| self.column(Table::Forward, sql, values![destination, after, limit]))
    }

    pub(crate) fn write_places(&self, destination: DestinationId, places: &[Place]) -> Result<()> {
        let rows = places.iter().map(|it| {
            values![
                destination_id: destination,
                delivery_id: it.delivery,
                state: it.state, blocked: it.state == PlaceState::Blocked,
                due_at: it.due_at,
                lane: it.lane,
                position: it.position,
                burst: it.burst,
                burst_began_at: it.burst_began_at,
                account: it.account,
                turn: it.turn
            ]
        });
        self.change(Table::Place, Change::InsertOrReplace, rows)
    }

    pub(crate) fn mark_sending(&self, destination: DestinationId, ids: &[DeliveryId]) -> Result<()> {
        let (state, turn) = (PlaceState::Sending, None::<i64>);
        self.change(
            Table::Place,
            Change::Update,
            ids.iter().map(|id| values![destination_id: destination, delivery_id: *id, state, turn]),
        )
    }

    pub(crate) fn remove_places(&self, destination: DestinationId, ids: &[DeliveryId]) -> Result<()> {
        self.change(
            Table::Place,
            Change::Delete,
            ids.iter().map(|id| values![destination_id: destination, delivery_id: *id]),
        )
    }

    /// Takes pending forwards out of the queues. It changes no status, so it needs no lock on their deliveries.
    pub(crate) fn park(&self, destination: DestinationId, ids: &[DeliveryId]) -> Result<()> {
        let rows = ids
            .iter()
            .map(|id| values![destination_id: destination, delivery_id: *id, next_attempt_at: None::<Time>]);
        self.change(Table::Forward, Change::Update, rows)
    }
}
