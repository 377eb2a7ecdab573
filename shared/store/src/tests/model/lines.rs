//! The model's checks of order, delays and debouncing.

use super::*;

impl World {
    /// A delivery's account and subject by its endpoint's present settings, and its rank among those of its subject.
    fn about(&self, id: DeliveryId) -> (Option<u8>, Option<u8>, (i64, DeliveryId)) {
        let row = &self.stored[&id].row;
        let (subjects, account, time) = self.labels[&row.payload];
        let endpoint = self.endpoints.iter().find(|it| it.key == row.endpoint).unwrap();
        let is_ordered_by_second = endpoint.settings.subject == header_selector("subject1");
        (account, subjects[usize::from(is_ordered_by_second)], (time, id))
    }

    /// One subject's deliveries never overlap or overtake.
    pub(super) fn check_order(
        &self,
        destination: &Destination,
        starting: DeliveryId,
        running: &[DeliveryId],
    ) {
        let lane = |id: DeliveryId| match (destination.settings.ordered, self.about(id)) {
            (Ordered::All(true), (.., rank)) if destination.settings.debounce.is_some() => {
                Some(((None, None), rank))
            }
            (Ordered::All(true), _) => Some(((None, None), (0, id))),
            (Ordered::By(OrderedBy::Subject), (account, subject @ Some(_), rank)) => {
                Some(((account, subject), rank))
            }
            (Ordered::By(OrderedBy::Account), (account @ Some(_), _, rank)) => Some(((account, None), rank)),
            _ => None,
        };
        let (before, after) = (&self.stored[&starting], self.store.states());
        let is_first_attempt =
            before.forwards.iter().any(|it| it.key.destination == destination.id && it.attempts == 0);
        if let Some(delay) =
            destination.settings.delay_ms.filter(|_| is_first_attempt && !self.has_clock_stepped)
        {
            assert!(
                self.store.now.since(before.row.received_at).as_millis() >= delay.into(),
                "it went early"
            );
        }
        let Some((own, rank)) = lane(starting) else { return };
        assert!(running.iter().all(|other| lane(*other).is_none_or(|(lane, _)| lane != own)), "two overlap");
        // A lost attempt is made again at once, whatever has arrived since.
        if before.forwards.iter().any(|it| it.key.destination == destination.id && it.is_leased) {
            return;
        }
        let waiting = after
            .iter()
            .flat_map(|it| &it.forwards)
            .filter(|it| it.key.destination == destination.id && it.is_pending());
        for (lane, other) in waiting.filter_map(|it| lane(it.key.delivery)) {
            assert!(lane != own || rank <= other, "{starting:?} overtook {other:?}");
        }
    }

    /// Only a newer delivery of its subject, which was itself still to be sent, supersedes one.
    pub(super) fn check_superseded(&self, before: &BTreeMap<DeliveryId, DeliveryState>) {
        let forwards = || self.stored.values().flat_map(|it| &it.forwards);
        let was = |forward: &ForwardRow| {
            before[&forward.key.delivery].forwards.iter().find(|it| it.key == forward.key).copied().unwrap()
        };
        for older in forwards().filter(|it| it.reason == Some(Reason::Superseded) && was(it).reason.is_none())
        {
            let (account, subject, rank) = self.about(older.key.delivery);
            assert!(subject.is_some() && self.stored[&older.key.delivery].row.replay_of.is_none());

            let is_newer = |it: &ForwardRow| {
                let other = self.about(it.key.delivery);
                let is_later = other.2 > rank;
                (other.0, other.1) == (account, subject)
                    && is_later
                    && was(it).is_pending()
                    && it.reason != Some(Reason::Superseded)
            };
            assert!(
                forwards().any(|it| it.key.destination == older.key.destination && is_newer(it)),
                "the newest was dropped: {older:?}"
            );
        }
    }

    /// No waiting delivery is forgotten: each parked one has a place, and each lane has one place that is not blocked.
    pub(super) fn check_places(&self, destination: &Destination) {
        use hookshelf_core::rules::lines::PlaceState::{Blocked, Retrying, Sending};
        let places = self.store.read(|reader| {
            reader.rows.places(destination.id, &reader.rows.placed(destination.id, usize::MAX)?)
        });
        let pending: Vec<&ForwardRow> = self.pending_at(destination.id).collect();
        assert!(places.iter().all(|place| pending.iter().any(|it| it.key.delivery == place.delivery)));
        assert!(destination.activity.lining != Lining::Unused || places.is_empty());
        for forward in pending {
            match places.iter().find(|place| place.delivery == forward.key.delivery).map(|place| place.state)
            {
                None => assert!(
                    forward.is_queued()
                        && (forward.attempts == 0 || destination.activity.lining != Lining::InUse)
                ),
                Some(Sending) => assert!(forward.is_leased),
                Some(Retrying) => assert!(forward.is_queued() && !forward.is_leased),
                Some(_) => assert!(forward.is_parked()),
            }
        }
        for place in &places {
            let free = places.iter().filter(|it| {
                it.state != Blocked
                    && (it.delivery == place.delivery || (it.lane.is_some() && it.lane == place.lane))
            });
            assert_eq!(free.count(), 1, "{place:?}");
        }
    }
}
