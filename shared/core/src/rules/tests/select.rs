use Status::*;

use super::*;
use crate::rules::select::*;

fn route(destinations: &[Destination]) -> Route {
    let (id, key) = (EndpointId::random().unwrap(), EndpointKey(1));
    let endpoint =
        Endpoint { key, id, revision: 1, created_at: NOW, settings: Default::default(), set_aside: None };
    Route { endpoint, destinations: destinations.into() }
}

#[test]
fn a_filter_needs_all_its_parts_and_walks_the_narrowest_subset() {
    let row = delivery(5, &[forward(A, Dead)]).row;
    let all = Filter {
        status: Some(Dead),
        unresolved: Some(true),
        since: Some(NOW),
        after: Some(DeliveryId(4)),
        ..Default::default()
    };
    assert!(all.matches(&row) && all.subset() == Subset::Unresolved);
    for filter in [
        Filter { until: Some(NOW), ..all.clone() },
        Filter { before: Some(row.id), ..all.clone() },
        Filter { refused: Some(true), ..all.clone() },
        Filter { event_type: Some("push".into()), ..all.clone() },
        Filter { endpoint: Some(EndpointKey(2)), ..all.clone() },
    ] {
        assert!(!filter.matches(&row), "{filter:?}");
    }
}

#[test]
fn a_miss_goes_where_it_was_missed_or_to_whoever_stands_for_a_deleted_destination() {
    let role = DestinationRole { is_deleted: true, ..Default::default() };
    let missed = delivery(1, &[forward(A, Dead), ForwardRow { role, ..forward(B, Failed) }]);
    let (deleted, successor) = (destination(B, |_| {}), DestinationId(3));
    let targets = |selection: Selection, live: &[Destination]| {
        let targets = selection.targets_of_misses(&missed, &route(live), std::slice::from_ref(&deleted));
        (targets.to, targets.makes_up_for)
    };
    let (a, namesake) = (destination(A, |_| {}), Destination { id: successor, ..deleted.clone() });
    assert_eq!(targets(Selection::default(), std::slice::from_ref(&a)), (vec![A], vec![A]));
    assert_eq!(targets(Selection::default(), &[a.clone(), namesake]), (vec![A, successor], vec![A, B]));
    assert_eq!(
        targets(Selection { destination: Some(A), ..Default::default() }, &[a]),
        (vec![A], vec![A, B])
    );
}

#[test]
fn what_failed_verification_is_never_taken() {
    let mut missed = delivery(1, &[forward(A, Dead)]);
    assert!(Selection::default().takes(&missed, &[]));
    missed.row.trust.verification = Verification::SignatureMismatch;
    assert!(!Selection::default().takes(&missed, &[]));
}

#[test]
fn a_refill_sends_an_event_once_to_each_destination() {
    let refill = Selection { status: Some(Delivered), ..Default::default() };
    let mut family = [1, 2].map(|id| delivery(id, &[forward(A, Delivered)]));
    family[1].row.bulk_status = Some(Delivered);
    assert_eq!(family.each_ref().map(|member| refill.takes(member, &family)), [true, false]);
    let route = route(&[destination(A, |_| {}), destination(B, |_| {})]);
    assert_eq!(refill.targets_of_backfill(&route, &[], &family).to, [B]);
    assert_eq!(Selection { again: true, ..refill }.targets_of_backfill(&route, &[B], &family).to, [A]);
}
