//! Keeps track of catching up: who is doing it, how far it has come, and which events have not arrived.

use std::collections::HashMap;

use hookshelf_base::Time;
use hookshelf_core::model::{Endpoint, EndpointKey};
use hookshelf_core::rules::catch_up::{CatchUp, MOST_ASKS};

use crate::ops::distinct;
use crate::ops::workset::Workset;
use crate::tables::{EventKey, MissingEvent, NoticeKind};
use crate::{Reader, Result, Txn};

const EVENTS_AT_ONCE: usize = 200;

impl MissingEvent {
    pub fn position_of(sent_at: Time) -> i64 {
        sent_at.0.saturating_mul(1000)
    }

    /// Its position may have been lowered by up to a second, to keep the order of events within one.
    pub fn first_position_from(time: Time) -> i64 {
        Self::position_of(time).saturating_sub(999_999)
    }
}

impl Reader<'_> {
    pub fn all_catch_ups(&self) -> Result<Vec<(EndpointKey, CatchUp)>> {
        self.rows.all_catch_ups()
    }

    pub fn catch_ups(&self, endpoints: &[EndpointKey]) -> Result<HashMap<EndpointKey, CatchUp>> {
        Ok(self.rows.catch_ups(endpoints)?.into_iter().collect())
    }

    /// Parts them into those that have arrived, even if they were deleted or erased since, and those that have not.
    pub fn part_arrived(&self, events: Vec<MissingEvent>) -> Result<(Vec<MissingEvent>, Vec<MissingEvent>)> {
        let keys = Vec::from_iter(events.iter().map(|it| EventKey {
            endpoint: it.endpoint,
            id: &it.event_id,
            hash: it.hash,
        }));
        let mut known = self.rows.event_owners(&keys)?.into_iter().zip(self.rows.remembered_events(&keys)?);
        Ok(events
            .into_iter()
            .partition(|_| known.next().is_some_and(|(owner, gone)| owner.is_some() || gone.owner.is_some())))
    }

    /// The next batch after this position, oldest first.
    pub fn missing_events(&self, endpoint: EndpointKey, after: i64) -> Result<Vec<MissingEvent>> {
        self.rows.missing_events(endpoint, after, EVENTS_AT_ONCE)
    }

    /// How many are missing that were sent since this time, and how many of all have been given up.
    pub fn count_missing(&self, endpoint: EndpointKey, since: Time) -> Result<(i64, i64)> {
        let missing = self.rows.count_missing(endpoint, MissingEvent::first_position_from(since), 0)?;
        Ok((missing, self.rows.count_missing(endpoint, i64::MIN, MOST_ASKS)?))
    }

    /// Some of those that were asked for since this time, and have come.
    pub fn recovered_events(&self, since: Time) -> Result<Vec<MissingEvent>> {
        let asked = self.rows.events_asked_since(since, EVENTS_AT_ONCE)?;
        if asked.is_empty() { Ok(asked) } else { Ok(self.part_arrived(asked)?.0) }
    }
}

impl Txn<'_> {
    /// Saves what `change` makes of the endpoint's state. `None` if it has none, or `change` gives none.
    pub fn change_catch_up<T>(
        &mut self,
        endpoint: EndpointKey,
        change: impl FnOnce(&mut CatchUp, Time) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut work = Workset::with_arrival_lock(self)?;
        let Some((_, mut state)) = self.rows.catch_ups(&[endpoint])?.pop() else { return Ok(None) };
        let shown = state.shown.clone();
        let Some(result) = change(&mut state, self.now) else { return Ok(None) };
        self.rows.save_catch_up(endpoint, &state)?;
        if state.shown != shown {
            work.notify(endpoint, NoticeKind::Endpoint, None);
        }
        work.write().map(|()| Some(result))
    }

    /// They are all of one endpoint. Nothing is added if that no longer catches up.
    pub fn add_missing(&mut self, events: &[MissingEvent]) -> Result<()> {
        self.rows.lock_arrivals()?;
        let is_wanted = !self.rows.catch_ups(&distinct(events.iter().map(|it| it.endpoint)))?.is_empty();
        if is_wanted { self.rows.add_missing(events) } else { Ok(()) }
    }

    pub fn save_asks(&mut self, event: &MissingEvent) -> Result<()> {
        self.rows.lock_arrivals()?;
        self.rows.save_asks(event, self.now)
    }

    /// Those among the `arrived` that were asked for count as recovered.
    pub fn remove_missing(&mut self, arrived: &[MissingEvent], too_old: &[MissingEvent]) -> Result<()> {
        self.rows.lock_arrivals()?;
        let arrived = self.rows.still_missing(arrived)?;
        self.rows.remove_missing(&arrived).and(self.rows.remove_missing(too_old))?;
        for endpoint in distinct(arrived.iter().map(|it| it.endpoint)) {
            let asked = |times: u32| {
                arrived.iter().filter(|it| it.endpoint == endpoint && it.asks >= times).count() as i64
            };
            self.change_catch_up(endpoint, |CatchUp { shown, .. }, _| {
                shown.recovered += asked(1);
                shown.given_up = (shown.given_up - asked(MOST_ASKS)).max(0);
                Some(())
            })?;
        }
        Ok(())
    }

    /// After a change to these endpoints, of which those in `present` are live.
    pub(crate) fn follow_provider_apis(
        &self,
        keys: &[EndpointKey],
        present: &HashMap<EndpointKey, Endpoint>,
    ) -> Result<()> {
        let mut states = self.catch_ups(keys)?;
        for key in keys {
            let catches_up = present.get(key).is_some_and(|endpoint| endpoint.settings.catches_up());
            match (states.remove(key), catches_up) {
                (None, true) => self.rows.save_catch_up(
                    *key,
                    &CatchUp { set_at: self.now, started_at: self.now, ..Default::default() },
                )?,
                // The change may be the fix, so it is tried again at once.
                (Some(state), true) if state.shown.error.is_some() => {
                    self.rows.save_catch_up(*key, &CatchUp { started_at: Time(0), ..state })?
                }
                (Some(_), false) => self.rows.remove_catch_up(*key)?,
                _ => {}
            }
        }
        Ok(())
    }
}
