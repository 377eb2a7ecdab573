//! Saves endpoints and destinations.

use hookshelf_core::config::UNSAVED_DESTINATION;
use hookshelf_core::model::{
    Destination, DestinationId, DestinationSettings, DestinationUrl, EndpointId, EndpointKey, Route,
};
use hookshelf_core::rules::lines::LineRules;

use super::encryption::Encoder;
use crate::keys::SettingsRow;
use crate::ops::distinct;
use crate::ops::workset::Workset;
use crate::stored_settings::StoredSettings;
use crate::tables::{NewDestination, NoticeKind};
use crate::{Result, StoreError, Txn};

/// Settings that were not all read must never be overwritten with less.
fn check_readable(set_aside: Option<String>) -> Result<()> {
    set_aside.map_or(Ok(()), |reason| Err(StoreError::SetAside(reason)))
}

fn new_destination<'a>(
    encoder: Encoder<'_>,
    endpoint: EndpointKey,
    name: Option<&'a str>,
    settings: &DestinationSettings,
) -> Result<NewDestination<'a>> {
    let stored = encoder.encode(SettingsRow::Destination(endpoint, name), settings)?;
    Ok(NewDestination { endpoint, name, kind: settings.kind(), settings: stored })
}

/// What must be written to make stored routes as they should be.
#[derive(Default)]
struct Edits<'r> {
    /// With their new settings.
    endpoints: Vec<(EndpointKey, String)>,
    added: Vec<NewDestination<'r>>,
    changed: Vec<&'r Destination>,
    removed: Vec<&'r Destination>,
    /// Those whose places were made under settings that no longer hold.
    to_line_up: Vec<DestinationId>,
    /// The endpoints that are new, or that any of this is about.
    touched: Vec<EndpointKey>,
}

impl<'r> Edits<'r> {
    fn add(
        &mut self,
        encoder: Encoder<'_>,
        key: EndpointKey,
        before: Option<&'r Route>,
        after: &'r Route,
    ) -> Result<()> {
        let (count, settings) = (self.count(), &after.endpoint.settings);
        if let Some(Route { endpoint, destinations }) = before {
            if endpoint.settings.to_stored() != settings.to_stored() {
                check_readable(endpoint.set_aside.clone())?;
                self.endpoints.push((key, encoder.encode(SettingsRow::Endpoint(endpoint.id), settings)?));
            }
            for old in destinations {
                let new = after.destinations.iter().find(|new| new.id == old.id);
                let rules = LineRules::of(&endpoint.settings, &old.settings);
                if new.is_some_and(|new| LineRules::of(settings, &new.settings) != rules) {
                    self.to_line_up.push(old.id);
                }
                match new {
                    None => self.removed.push(old),
                    Some(new)
                        if new.name == old.name && new.settings.to_stored() == old.settings.to_stored() => {}
                    Some(new) => self.changed.push(new),
                }
            }
        }
        for new in after.destinations.iter().filter(|new| new.id == UNSAVED_DESTINATION) {
            self.added.push(new_destination(
                encoder,
                key,
                Some(new.name.as_deref().unwrap_or_default()),
                &new.settings,
            )?);
        }
        if before.is_none() || self.count() > count {
            self.touched.push(key);
        }
        Ok(())
    }

    fn count(&self) -> usize {
        self.endpoints.len() + self.added.len() + self.changed.len() + self.removed.len()
    }
}

impl Txn<'_> {
    /// Makes whoever has read the configuration in this transaction its only writer until the end.
    pub fn lock_configuration(&mut self) -> Result<()> {
        self.rows.lock_arrivals().map(drop)
    }

    /// Writes the difference between each route as it is stored, or `None` for a new one, and as it should be. Gives
    /// their keys, or `None` if a new endpoint's id is taken, and the caller must then roll the transaction back.
    ///
    /// The waiting forwards of a destination that is removed are left to [`Chore::FailAbandoned`](crate::Chore).
    pub fn save_routes(&mut self, routes: &[(Option<&Route>, &Route)]) -> Result<Option<Vec<EndpointKey>>> {
        let mut work = Workset::with_arrival_lock(self)?;
        let encoder = self.encoder()?;
        let new = routes.iter().filter(|(before, _)| before.is_none()).map(|(_, after)| &after.endpoint);
        let new: Vec<(EndpointId, String)> = new
            .map(|it| Ok((it.id, encoder.encode(SettingsRow::Endpoint(it.id), &it.settings)?)))
            .collect::<Result<_>>()?;
        let mut created = self.rows.insert_endpoints(&new, self.now)?.into_iter();
        let key_of = |(before, _): &(Option<&Route>, _)| {
            before.map(|it| it.endpoint.key).or_else(|| created.next()?)
        };
        let Some(keys) = routes.iter().map(key_of).collect::<Option<Vec<EndpointKey>>>() else {
            return Ok(None);
        };

        let mut edits = Edits::default();
        for ((before, after), key) in routes.iter().zip(&keys) {
            edits.add(encoder, *key, *before, after)?;
        }
        let affected = edits.removed.iter().chain(&edits.changed).map(|destination| destination.id);
        work.lock_destinations(affected.chain(edits.to_line_up.iter().copied()))?;
        for id in &edits.to_line_up {
            work.destinations.entry(*id).and_modify(|locked| locked.activity.lining.start_over());
        }
        edits.endpoints.iter().try_for_each(|(key, settings)| self.rows.update_endpoint(*key, settings))?;
        edits
            .removed
            .iter()
            .try_for_each(|destination| self.mark_deleted(&mut work, encoder, destination))?;
        edits
            .changed
            .iter()
            .try_for_each(|destination| self.change_destination(&mut work, encoder, destination))?;
        work.lock_destinations(self.rows.insert_destinations(&edits.added)?)?;
        self.finish_change(work, &distinct(edits.touched)).map(|()| Some(keys))
    }

    /// Hides the endpoint and all it holds at once. [`Chore::PurgeDeleted`](crate::Chore) removes the rows.
    pub fn delete_endpoint(&mut self, key: EndpointKey) -> Result<()> {
        let work = Workset::with_arrival_lock(self)?;
        self.rows.mark_endpoint_deleted(key)?;
        self.finish_change(work, &[key])
    }

    /// Replays to one URL share a row, so that together they count as one destination for slots.
    pub(crate) fn one_off_destination(
        &self,
        endpoint: EndpointKey,
        url: &DestinationUrl,
    ) -> Result<DestinationId> {
        let new = new_destination(self.encoder()?, endpoint, None, &DestinationSettings::new(url.clone()))?;
        match self.rows.find_one_off(endpoint, &new.settings)? {
            Some(known) => Ok(known),
            None => Ok(self.rows.insert_destinations(&[new])?[0]),
        }
    }

    /// The new settings hold for the forwards that wait too.
    fn change_destination(
        &self,
        work: &mut Workset<'_>,
        encoder: Encoder<'_>,
        destination: &Destination,
    ) -> Result<()> {
        let Destination { id, name, settings, .. } = destination;
        let Some(locked) = work.destinations.get_mut(id) else { return Ok(()) };
        check_readable(locked.set_aside.take())?;
        if locked.settings.url != settings.url || !(settings.hold_when_down || settings.ordered.is_on()) {
            locked.activity.faults = 0;
        }
        (locked.kind, locked.settings) = (settings.kind(), settings.clone());
        let stored = encoder.encode(SettingsRow::Destination(locked.endpoint, name.as_deref()), settings)?;
        self.rows.update_destination(*id, name.as_deref(), locked.kind, &stored)
    }

    /// Fails the first of its waiting forwards. [`Chore::FailAbandoned`](crate::Chore) takes the rest.
    pub fn delete_destination(&mut self, destination: &Destination) -> Result<()> {
        let mut work = Workset::with_arrival_lock(self)?;
        work.lock_destinations([destination.id])?;
        self.mark_deleted(&mut work, self.encoder()?, destination)?;
        self.finish_change(work, &[destination.endpoint])?;
        self.fail_waiting(destination.id).map(drop)
    }

    fn mark_deleted(
        &self,
        work: &mut Workset<'_>,
        encoder: Encoder<'_>,
        destination: &Destination,
    ) -> Result<()> {
        work.destinations.entry(destination.id).and_modify(|locked| locked.deleted = true);
        // The history needs its URL, and none of its secrets.
        let rest = DestinationSettings {
            url: DestinationUrl::parse(&destination.shown_url()).ok(),
            ..Default::default()
        };
        let row = SettingsRow::Destination(destination.endpoint, destination.name.as_deref());
        self.rows.mark_destination_deleted(destination.id, &encoder.encode(row, &rest)?)
    }

    /// A new revision makes whoever has cached a route read it again.
    fn finish_change(&self, mut work: Workset<'_>, endpoints: &[EndpointKey]) -> Result<()> {
        let present = self.endpoints_by_key(endpoints)?;
        let expects =
            |key: &EndpointKey| present.get(key).is_some_and(|it| it.settings.expect_every_seconds.is_some());
        let (expecting, not_expecting): (Vec<EndpointKey>, Vec<_>) =
            endpoints.iter().copied().partition(expects);
        self.rows.expect_events(&expecting, &not_expecting, self.now)?;
        self.follow_provider_apis(endpoints, &present)?;
        for endpoint in endpoints {
            self.rows.raise_revision(*endpoint)?;
            work.notify(*endpoint, NoticeKind::Endpoint, None);
        }
        work.write()
    }
}
