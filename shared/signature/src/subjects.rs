//! Where providers say whose event it is, what it is about, and when it happened.

use crate::Provider;

/// Each is a list of selectors, of which the first that has a value counts. A customer comes before the event's own
/// object, so that one customer's subscription, invoices and payments keep their order among themselves.
#[derive(Clone, Copy, Default)]
pub struct UsualSelectors {
    pub account: &'static [&'static str],
    pub subject: &'static [&'static str],
    pub event_time: &'static [&'static str],
}

type List = &'static [&'static str];

/// The provider's id, and then its account, subject and time.
const KNOWN: [(&str, List, List, List); 20] = [
    // Senders of batches. These lead into an item.
    ("asana", &[], &[], &["/created_at"]),
    ("azure-event-grid", &[], &[], &["/eventTime", "/time"]),
    ("gocardless", &[], &[], &["/created_at"]),
    ("hubspot", &[], &[], &["/occurredAt"]),
    ("line", &[], &[], &["/timestamp"]),
    ("quickbooks", &[], &[], &["/time"]),
    ("sendgrid", &[], &[], &["/timestamp"]),
    ("xero", &[], &[], &["/eventDateUtc"]),
    // Senders of single events.
    ("chargebee", &[], &["/content/customer/id", "/content/subscription/id"], &["/occurred_at"]),
    ("clerk", &[], &["/data/user_id", "/data/id"], &["/timestamp"]),
    (
        "github",
        &["/installation/id", "/repository/id"],
        &["/pull_request/id", "/issue/id"],
        &["/pull_request/updated_at", "/issue/updated_at"],
    ),
    // Its times come in several formats.
    ("gitlab", &["/project/id"], &["/object_attributes/id"], &[]),
    ("lemonsqueezy", &[], &["/data/attributes/customer_id", "/data/id"], &["/data/attributes/updated_at"]),
    ("linear", &["/organizationId"], &["/data/id"], &["/createdAt"]),
    ("paddle", &[], &["/data/customer_id", "/data/id"], &["/occurred_at"]),
    ("polar", &[], &["/data/customer_id", "/data/id"], &["/timestamp"]),
    (
        "shopify",
        &["header:X-Shopify-Shop-Domain"],
        &["/customer/id", "/id"],
        &["header:X-Shopify-Triggered-At"],
    ),
    ("slack", &["/team_id"], &["/event/channel"], &["/event_time"]),
    ("stripe", &["/account"], &["/data/object/customer", "/data/object/id"], &["/created"]),
    ("twilio", &["/AccountSid"], &["/MessageSid", "/CallSid"], &[]),
];

impl Provider {
    pub fn usual_selectors(&self) -> UsualSelectors {
        let known = KNOWN.into_iter().find(|(id, ..)| *id == self.id);
        known
            .map(|(_, account, subject, event_time)| UsualSelectors { account, subject, event_time })
            .unwrap_or_default()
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
