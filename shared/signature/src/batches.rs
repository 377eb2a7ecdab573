//! Where providers that send several events in one request put them.

use crate::Provider;

/// The pointers other than `array` lead into one item.
#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub array: &'static str,
    /// Together they make its id. Empty where no field is the same in each repeat and differs between events.
    pub id: &'static [&'static str],
    /// Those that have a value make its type, joined by dots.
    pub kind: &'static [&'static str],
}

type List = &'static [&'static str];

/// The provider's id, and then its array, an item's id and an item's type.
const KNOWN: [(&str, &str, List, List); 14] = [
    (
        "adyen",
        "/notificationItems",
        // A failure and a later success have the same reference and code.
        &[
            "/NotificationRequestItem/pspReference",
            "/NotificationRequestItem/eventCode",
            "/NotificationRequestItem/success",
        ],
        &["/NotificationRequestItem/eventCode"],
    ),
    ("asana", "/events", &[], &["/action"]),
    ("azure-event-grid", "", &["/id"], &["/eventType", "/type"]),
    ("cloudevents", "", &["/source", "/id"], &["/type"]),
    ("gocardless", "/events", &["/id"], &["/resource_type", "/action"]),
    ("grafana", "/alerts", &[], &["/status"]),
    // Its `eventId` is not unique.
    ("hubspot", "", &[], &["/subscriptionType", "/eventType"]),
    ("line", "/events", &["/webhookEventId"], &["/type"]),
    ("mandrill", "/mandrill_events", &[], &["/event"]),
    // An entry's `id` is the account's.
    ("meta", "/entry", &[], &["/changes/0/field"]),
    ("microsoft-graph", "/value", &["/id"], &["/changeType"]),
    ("quickbooks", "", &["/id"], &["/type"]),
    ("sendgrid", "", &["/sg_event_id"], &["/event"]),
    ("xero", "/events", &[], &["/eventCategory", "/eventType"]),
];

impl Provider {
    pub fn batch(&self) -> Option<Batch> {
        KNOWN.into_iter().find(|(id, ..)| *id == self.id).map(|(_, array, id, kind)| Batch {
            array,
            id,
            kind,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_names_a_provider() {
        for (id, ..) in KNOWN {
            assert_eq!(Provider::find(id).map(|provider| provider.id), Some(id));
        }
    }
}
