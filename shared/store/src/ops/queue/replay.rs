//! Sends a stored delivery again, as a new one that shares its payload or has an edited copy of it.

use bytes::Bytes;
use hookshelf_base::{Reason, Signing, Status};
use hookshelf_core::model::{Dedupe, DeliveryId, DestinationId, DestinationUrl, Route};
use hookshelf_core::outbound::Trust;
use hookshelf_core::rules::admit::{self, Admission};
use hookshelf_core::rules::rows::ForwardRow;
use hookshelf_core::rules::status::{self, MakesUpFor};
use hookshelf_signature::{Event, Request};

use crate::ops::distinct;
use crate::ops::workset::{Draft, DraftSource, Workset};
use crate::tables::{Relation, StoredRequest};
use crate::{Reader, Result, Txn};

#[derive(Clone, Debug)]
pub enum ReplayTo {
    /// Wherever it was missed or skipped. If that is nowhere, wherever a new arrival would go.
    Destinations,
    Destination(DestinationId),
    Url(DestinationUrl),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotReplayed {
    UnknownDelivery,
    UnknownDestination,
    BodyNotKept,
    NowhereToGo,
    CannotResign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlannedReplay {
    /// With the id of the copy.
    Done(DeliveryId),
    Refused(NotReplayed),
    /// The endpoint has changed since the plan was made, so nothing was done. Plan again.
    Outdated,
}

/// The part of a replay that may read the whole body, done before the write lock is taken.
#[derive(Debug)]
pub struct ReplayPlan {
    id: DeliveryId,
    to: ReplayTo,
    trust: Trust,
    route: Route,
    filtered_out: Vec<DestinationId>,
    edit: Option<Edit>,
}

#[derive(Debug)]
struct Edit {
    request: StoredRequest,
    size: i64,
    event_type: Option<String>,
}

impl Reader<'_> {
    /// `body`, if given, replaces the original's. An edited replay counts as a different event, so it does not clear
    /// the original's dead letters.
    pub fn plan_replay(
        &self,
        id: DeliveryId,
        to: &ReplayTo,
        signing: Option<Signing>,
        body: Option<Bytes>,
    ) -> Result<Result<ReplayPlan, NotReplayed>> {
        let Some(row) = self.rows.deliveries(&[id])?.pop() else {
            return Ok(Err(NotReplayed::UnknownDelivery));
        };
        let Some(route) = self.usable_route(row.endpoint)? else {
            return Ok(Err(NotReplayed::UnknownDelivery));
        };
        if row.reason == Some(Reason::BodyTooLarge) {
            return Ok(Err(NotReplayed::BodyNotKept));
        }
        let trust = Trust { signing, ..row.trust.clone() };
        let can_resign = trust.verifier(&route.endpoint.settings).is_some_and(|it| it.can_resign());
        if signing == Some(Signing::Refresh) && !can_resign {
            return Ok(Err(NotReplayed::CannotResign));
        }
        let edited =
            body.map(|body| self.payload_of(&row).map(|payload| payload.edited(body))).transpose()?;
        let edited_type =
            edited.as_ref().zip(trust.verifier(&route.endpoint.settings)).and_then(|(it, verifier)| {
                verifier.claimed_event_type(&Request::new(
                    &it.method,
                    it.target.as_sent(),
                    &it.headers,
                    &it.body,
                ))
            });
        let (filters, event_type) = (route.filters(), edited_type.or(row.event.kind.clone()));
        let filtered_out = match to {
            ReplayTo::Destination(id) if !route.destination_ids().contains(id) => {
                return Ok(Err(NotReplayed::UnknownDestination));
            }
            ReplayTo::Destinations if !filters.is_empty() => filters.filtered_out(
                event_type.as_deref(),
                &edited.clone().map_or_else(|| self.payload_of(&row), Ok)?,
            ),
            _ => Vec::new(),
        };
        let edit = edited.map(|it| Edit {
            size: it.body.len() as i64,
            request: StoredRequest::compress(it),
            event_type,
        });
        Ok(Ok(ReplayPlan { id, to: to.clone(), trust, route, filtered_out, edit }))
    }
}

impl Txn<'_> {
    pub fn replay_as_planned(&mut self, plan: &ReplayPlan) -> Result<PlannedReplay> {
        let mut work = Workset::with_arrival_lock(self)?;
        if !self.is_current(&plan.route.endpoint)? {
            return Ok(PlannedReplay::Outdated);
        }
        let relatives = self.relatives_with_dead_letters(plan)?;
        work.lock_deliveries(relatives.iter().copied().chain([plan.id]))?;
        let Some(original) = work.delivery(plan.id) else {
            return Ok(PlannedReplay::Refused(NotReplayed::UnknownDelivery));
        };
        let destinations = match &plan.to {
            ReplayTo::Destinations => {
                let (all, forwards) = (plan.route.destination_ids(), &original.forwards);
                // A script decides again each time, so its cancelling leaves nothing to make up for.
                let skipped = forwards.iter().filter(|it| it.status == Status::Skipped);
                let attempts = Vec::from_iter(skipped.clone().map(ForwardRow::newest_attempt));
                let withheld = skipped
                    .zip(self.sent_requests(&attempts)?)
                    .filter(|(_, sent)| !sent.as_ref().is_some_and(|it| it.cancelled));
                let withheld = Vec::from_iter(withheld.map(|(forward, _)| forward.key));
                let missed = |is_wanted: &dyn Fn(&ForwardRow) -> bool| -> Vec<DestinationId> {
                    forwards
                        .iter()
                        .filter(|it| is_wanted(it))
                        .map(|it| it.key.destination)
                        .filter(|id| all.contains(id))
                        .collect()
                };
                // Those that still lack it come first, and then those that skipped it or that an earlier replay was for.
                let choices = [
                    missed(&ForwardRow::is_dead_letter),
                    missed(&|it| it.status.is_missed() || withheld.contains(&it.key)),
                    admit::recipients(&all, &plan.filtered_out),
                ];
                let to = choices.into_iter().find(|to| !to.is_empty()).unwrap_or_default();
                if to.is_empty() {
                    return Ok(PlannedReplay::Refused(NotReplayed::NowhereToGo));
                }
                to
            }
            ReplayTo::Destination(id) => vec![*id],
            ReplayTo::Url(url) => vec![self.one_off_destination(original.row.endpoint, url)?],
        };
        let mut draft = Draft::copy_of(&original.row, plan.trust.clone(), None);
        match (&plan.edit, &plan.to) {
            (Some(Edit { request, size, event_type }), _) => {
                let (source, event) = (
                    DraftSource::Edit { of: plan.id, request },
                    Event { id: None, kind: event_type.clone() },
                );
                draft = Draft { source, size: *size, event, ..draft };
            }
            (None, ReplayTo::Destinations) => {
                status::mark_replayed(original, MakesUpFor::Everywhere(&destinations))
            }
            (None, ReplayTo::Destination(_)) => {
                status::mark_replayed(original, MakesUpFor::Only(&destinations))
            }
            (None, ReplayTo::Url(_)) => {}
        }
        for id in relatives {
            work.delivery(id)
                .into_iter()
                .for_each(|it| status::mark_replayed(it, MakesUpFor::Only(&destinations)));
        }
        let copy = work.add_delivery(draft, Admission::Forwarded(destinations)).id;
        work.write().map(|()| PlannedReplay::Done(copy))
    }

    /// The other copies of the event that a replay makes up for too. `autoReplay` would otherwise send them again.
    fn relatives_with_dead_letters(&self, plan: &ReplayPlan) -> Result<Vec<DeliveryId>> {
        let row = self.rows.deliveries(&[plan.id])?.pop().filter(|_| plan.edit.is_none());
        let Some(row) = row else { return Ok(Vec::new()) };
        let mut ids = self.rows.related(&[row.payload], Relation::Copies, usize::MAX)?.concat();
        ids.push(row.payload);
        if plan.route.endpoint.settings.dedupe != Dedupe::Off {
            ids.extend(self.of_same_event(&row)?);
        }
        let forwards = self.rows.forwards(&distinct(ids))?.concat().into_iter();
        Ok(forwards
            .filter(|it| it.is_dead_letter() && it.key.delivery != plan.id)
            .map(|it| it.key.delivery)
            .collect())
    }
}
