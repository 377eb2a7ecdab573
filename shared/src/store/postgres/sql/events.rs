//! Event ids.

use super::Sql;
use super::values::{Columns, Text, Values, column, first_column, limit};
use crate::model::{DeliveryId, DestinationId, EndpointKey, Target, Time};
use crate::rules::admit::{EventHash, EventHistory, EventOwner};
use crate::store::Result;
use crate::store::backend::{
    EventKey, EventRole, EventRows, RememberedEvent, STATUSES, pack_ids, unpack_ids,
};

fn remembered(row: &mut Columns<'_>) -> Result<EventHistory> {
    let (id, first_received_at, received_at, is_open): (Option<_>, Option<_>, Option<_>, Option<_>) =
        (row.get()?, row.get()?, row.get()?, row.get()?);
    let owner = || {
        Some(EventOwner {
            id: id?,
            first_received_at: first_received_at?,
            received_at: received_at?,
            is_open: is_open?,
        })
    };
    Ok(EventHistory {
        owner: owner(),
        served: unpack_ids(row.get()?).map(DestinationId).collect(),
        missed: Vec::new(),
    })
}

impl EventRows for Sql<'_> {
    fn event_owners(&self, events: &[EventKey<'_>]) -> Result<Vec<Option<DeliveryId>>> {
        Ok(self.owners(events, 1)?.into_iter().map(|mut owners| owners.pop()).collect())
    }

    fn event_deliveries(&self, events: &[EventKey<'_>]) -> Result<Vec<Vec<DeliveryId>>> {
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bytea[]) WITH ORDINALITY wanted (endpoint, event, place),
                   LATERAL (SELECT id, (SELECT target FROM payload WHERE id = payload_id) FROM delivery
                            WHERE event_id = event AND endpoint_id + 1 = endpoint + 1 AND holds_event = -1
                                OFFSET 0) found";
        let (endpoints, ids) = (column(events, |it| it.endpoint), column(events, |it| it.id.as_bytes()));
        let replays = self.each(events.len(), sql, &[&endpoints, &ids], |row| {
            Ok((row.get()?, Target(row.get::<Text>()?.0)))
        })?;
        let mut all = self.owners(events, usize::MAX)?;
        for ((event, replays), deliveries) in events.iter().zip(replays).zip(&mut all) {
            let at_same_url =
                replays.into_iter().filter(|(_, target)| EventHash::new(event.id, target) == event.hash);
            deliveries.extend(at_same_url.map(|(id, _): (DeliveryId, _)| id));
        }
        Ok(all)
    }

    fn remembered_events(&self, events: &[EventKey<'_>]) -> Result<Vec<EventHistory>> {
        // SQLite's format 1 kept no sub-path or query, so what it remembers matches any.
        let sql = "SELECT place, found.*
                   FROM unnest($1::bigint[], $2::bytea[], $3::bytea[])
                       WITH ORDINALITY wanted (endpoint, event_hash, event, place),
                   LATERAL (SELECT owner_id, owner_first_received_at, owner_received_at, owner_is_missed, served
                            FROM remembered_event WHERE endpoint_id = endpoint AND hash = event_hash
                            UNION ALL SELECT delivery_id, seen_at, seen_at, status = ANY($4), ''::bytea
                            FROM seen WHERE endpoint_id = endpoint AND event_id = event OFFSET 0) found";
        let values: Values<'_> = &[
            &column(events, |it| it.endpoint),
            &column(events, |it| &it.hash.0[..]),
            &column(events, |it| it.id.as_bytes()),
            &Vec::from_iter(STATUSES.into_iter().filter(|status| status.is_missed())),
        ];
        let join = |mut history: EventHistory, part: EventHistory| {
            history.served.extend(part.served);
            part.owner.into_iter().for_each(|owner| history.add_owner(owner));
            history
        };
        let all = self.each(events.len(), sql, values, remembered)?;
        Ok(all.into_iter().map(|parts| parts.into_iter().fold(EventHistory::default(), join)).collect())
    }

    fn remembers_events_before(&self, time: Time) -> Result<bool> {
        let sql = "SELECT least((SELECT min(received_at) FROM remembered_event), (SELECT min(seen_at) FROM seen)) < $1";
        Ok(self.value(sql, &[&time])? == Some(true))
    }

    fn remember_events(&self, events: &[RememberedEvent]) -> Result<()> {
        let owners = column(events, |it| it.history.owner);
        self.execute_for(
            events,
            "INSERT INTO remembered_event
             SELECT * FROM unnest($1::bigint[], $2::bytea[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[],
                 $7::boolean[], $8::bytea[])
             ON CONFLICT (endpoint_id, hash) DO UPDATE SET
                 received_at = greatest(remembered_event.received_at, excluded.received_at),
                 owner_id = excluded.owner_id, owner_first_received_at = excluded.owner_first_received_at,
                 owner_received_at = excluded.owner_received_at, owner_is_missed = excluded.owner_is_missed,
                     served = excluded.served",
            &[
                &column(events, |it| it.endpoint),
                &column(events, |it| &it.hash.0[..]),
                &column(events, |it| it.received_at),
                &column(&owners, |it| it.map(|owner| owner.id)),
                &column(&owners, |it| it.map(|owner| owner.first_received_at)),
                &column(&owners, |it| it.map(|owner| owner.received_at)),
                &column(&owners, |it| it.map(|owner| owner.is_open)),
                &column(events, |it| pack_ids(it.history.served.iter().map(|id| id.0))),
            ],
        )
    }

    fn forget_events_before(&self, time: Time, count: usize) -> Result<usize> {
        let sql = "WITH hashed AS (DELETE FROM remembered_event WHERE ctid = ANY(ARRAY(
                       SELECT ctid FROM remembered_event WHERE received_at < $1 ORDER BY received_at LIMIT $2))
                           RETURNING 1),
                   format_1 AS (DELETE FROM seen WHERE ctid = ANY(ARRAY(
                       SELECT ctid FROM seen WHERE seen_at < $1 LIMIT $2)) RETURNING 1)
                   SELECT (SELECT count(*) FROM hashed) + (SELECT count(*) FROM format_1)";
        Ok(self.returning(sql, &[&time, &limit(count)], |row| row.number())?.pop().unwrap_or(0))
    }

    fn forget_events_of(&self, endpoint: EndpointKey, count: usize) -> Result<usize> {
        let sql = "WITH hashed AS (DELETE FROM remembered_event WHERE ctid = ANY(ARRAY(
                       SELECT ctid FROM remembered_event WHERE endpoint_id = $1 LIMIT $2)) RETURNING 1),
                   format_1 AS (DELETE FROM seen WHERE ctid = ANY(ARRAY(
                       SELECT ctid FROM seen WHERE endpoint_id = $1 LIMIT $2)) RETURNING 1)
                   SELECT (SELECT count(*) FROM hashed) + (SELECT count(*) FROM format_1)";
        Ok(self.returning(sql, &[&endpoint, &limit(count)], |row| row.number())?.pop().unwrap_or(0))
    }
}

impl Sql<'_> {
    /// For each event, its newest `count` owners.
    fn owners(&self, events: &[EventKey<'_>], count: usize) -> Result<Vec<Vec<DeliveryId>>> {
        let sql = "SELECT place, found.id
                   FROM unnest($1::bigint[], $2::bytea[], $3::bigint[])
                       WITH ORDINALITY wanted (endpoint, event, role, place),
                   LATERAL (SELECT id FROM delivery
                            WHERE event_id = event AND endpoint_id + 1 = endpoint + 1 AND holds_event = role
                            ORDER BY id + 0 DESC LIMIT $4) found";
        let (endpoints, ids) = (column(events, |it| it.endpoint), column(events, |it| it.id.as_bytes()));
        let roles = column(events, |it| EventRole::owner(it.hash));
        self.each(events.len(), sql, &[&endpoints, &ids, &roles, &limit(count)], first_column)
    }
}
