//! Saves endpoints and destinations.

use serde::Serialize;

use super::workset::Workset;
use crate::config::UNSAVED_DESTINATION;
use crate::model::{
    Destination, DestinationId, DestinationSettings, DestinationUrl, Endpoint, EndpointId, EndpointKey,
    EndpointSettings, Route,
};
use crate::store::backend::NoticeKind;
use crate::store::{Result, StoreError, Txn};

fn to_json(settings: &impl Serialize) -> Result<String> {
    serde_json::to_string(settings).map_err(|error| StoreError::Other(error.to_string()))
}

/// Settings that were not all read must never be overwritten with less.
fn check_readable(set_aside: Option<String>) -> Result<()> {
    set_aside.map_or(Ok(()), |reason| Err(StoreError::SetAside(reason)))
}

impl Txn<'_> {
    /// Makes whoever has read the configuration in this transaction its only writer until the end.
    pub fn lock_configuration(&mut self) -> Result<()> {
        self.rows.lock_arrivals().map(drop)
    }

    /// Writes the difference between a route as it is stored, or `None` for a new one, and as it should
    /// be. Gives its key, or `None` if it is new and its id is taken.
    ///
    /// The waiting forwards of a destination that is removed are left to [`Chore::FailAbandoned`](crate::store::Chore).
    pub fn save_route(&mut self, before: Option<&Route>, after: &Route) -> Result<Option<EndpointKey>> {
        let Endpoint { id, settings, .. } = &after.endpoint;
        let key = match before {
            Some(before) if to_json(&before.endpoint.settings)? == to_json(settings)? => before.endpoint.key,
            Some(before) => {
                self.update_endpoint(before.endpoint.key, settings).map(|()| before.endpoint.key)?
            }
            None => match self.create_endpoint(*id, settings)? {
                Some(created) => created.key,
                None => return Ok(None),
            },
        };
        for old in before.iter().flat_map(|before| &before.destinations) {
            match after.destinations.iter().find(|new| new.id == old.id) {
                None => self.mark_deleted(old)?,
                Some(new) if new.name == old.name && to_json(&new.settings)? == to_json(&old.settings)? => {}
                Some(new) => self.update_destination(new)?,
            }
        }
        for new in after.destinations.iter().filter(|new| new.id == UNSAVED_DESTINATION) {
            self.create_destination(key, new.name.as_deref().unwrap_or_default(), &new.settings)?;
        }
        Ok(Some(key))
    }

    /// `None` if the id is taken.
    pub fn create_endpoint(
        &mut self,
        id: EndpointId,
        settings: &EndpointSettings,
    ) -> Result<Option<Endpoint>> {
        let work = Workset::with_arrival_lock(self)?;
        let Some(key) = self.rows.insert_endpoint(id, &to_json(settings)?, self.now)? else {
            return Ok(None);
        };
        self.finish_change(work, key)?;
        self.endpoint_by_key(key)
    }

    pub fn update_endpoint(&mut self, key: EndpointKey, settings: &EndpointSettings) -> Result<()> {
        let work = Workset::with_arrival_lock(self)?;
        check_readable(self.endpoint_by_key(key)?.and_then(|present| present.set_aside))?;
        self.rows.update_endpoint(key, &to_json(settings)?)?;
        self.finish_change(work, key)
    }

    /// Hides the endpoint and all it holds at once. [`Chore::PurgeDeleted`](crate::store::Chore) removes the rows.
    pub fn delete_endpoint(&mut self, key: EndpointKey) -> Result<()> {
        let work = Workset::with_arrival_lock(self)?;
        self.rows.mark_endpoint_deleted(key)?;
        self.finish_change(work, key)
    }

    pub fn create_destination(
        &mut self,
        endpoint: EndpointKey,
        name: &str,
        settings: &DestinationSettings,
    ) -> Result<DestinationId> {
        let mut work = Workset::with_arrival_lock(self)?;
        let id = self.rows.insert_destination(endpoint, Some(name), settings.kind(), &to_json(settings)?)?;
        work.lock_destinations([id])?;
        self.finish_change(work, endpoint).map(|()| id)
    }

    /// Replays to one URL share a row, so that together they count as one destination for slots.
    pub(super) fn one_off_destination(
        &self,
        endpoint: EndpointKey,
        url: &DestinationUrl,
    ) -> Result<DestinationId> {
        let settings = DestinationSettings::new(url.clone());
        let json = to_json(&settings)?;
        match self.rows.find_one_off(endpoint, &json)? {
            Some(known) => Ok(known),
            None => self.rows.insert_destination(endpoint, None, settings.kind(), &json),
        }
    }

    /// Saves its name and settings, which hold for the forwards that wait too.
    pub fn update_destination(&mut self, destination: &Destination) -> Result<()> {
        let Destination { id, endpoint, name, settings, .. } = destination;
        let mut work = Workset::with_arrival_lock(self)?;
        work.lock_destinations([*id])?;
        let Some(locked) = work.destinations.get_mut(id) else { return Ok(()) };
        check_readable(locked.set_aside.take())?;
        if locked.settings.url != settings.url || !settings.shorthand.hold_when_down {
            locked.progress.faults = 0;
        }
        (locked.kind, locked.settings) = (settings.kind(), settings.clone());
        self.rows.update_destination(*id, name.as_deref(), locked.kind, &to_json(settings)?)?;
        self.finish_change(work, *endpoint)
    }

    /// Ends its down state.
    pub fn reopen(&mut self, id: DestinationId) -> Result<()> {
        let mut work = Workset::new(self);
        work.lock_destinations([id])?;
        work.destinations.values_mut().for_each(|destination| destination.progress.faults = 0);
        work.write()
    }

    /// Fails the first of its waiting forwards. [`Chore::FailAbandoned`](crate::store::Chore) takes the rest.
    pub fn delete_destination(&mut self, destination: &Destination) -> Result<()> {
        self.mark_deleted(destination)?;
        self.fail_waiting(destination.id).map(drop)
    }

    fn mark_deleted(&mut self, destination: &Destination) -> Result<()> {
        let mut work = Workset::with_arrival_lock(self)?;
        // The history needs its URL, and none of its secrets.
        let rest = DestinationSettings {
            url: DestinationUrl::parse(&destination.shown_url()).ok(),
            ..Default::default()
        };
        self.rows.mark_destination_deleted(destination.id, &to_json(&rest)?)?;
        work.lock_destinations([destination.id])?;
        self.finish_change(work, destination.endpoint)
    }

    /// A new revision makes whoever has cached the route read it again.
    fn finish_change(&self, mut work: Workset<'_>, endpoint: EndpointKey) -> Result<()> {
        self.rows.raise_revision(endpoint)?;
        work.notify(endpoint, NoticeKind::Endpoint, None);
        work.write()
    }
}
