//! What an alert says. It goes to logs and chats and to people who may not read payloads, so it never quotes a
//! body or a response.

use std::time::Duration;

use super::alerts::DiskSpace;
use super::cause::one_line;
use crate::model::{AlertKind, DeliveryId, Destination, Endpoint, Failure};

/// A wrong secret is only one of the causes.
const FIND_CAUSE: &str = "The dashboard or `hookshelf explain` says why. Fix that, then recover.";

/// What to say while it fires, and once it is over.
pub struct Texts {
    pub firing: String,
    pub all_clear: String,
}

fn counted(count: i64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn deliveries(count: i64) -> String {
    counted(count, "delivery", "deliveries")
}

/// Such as `payments`, or `payments → audit`.
pub fn subject(endpoint: &Endpoint, destination: Option<&Destination>) -> String {
    let named = destination.filter(|destination| !destination.is_default()).and_then(|it| it.name.as_ref());
    let subject = named.map_or_else(
        || endpoint.settings.name.clone(),
        |name| format!("{} → {name}", endpoint.settings.name),
    );
    without_markup(&subject)
}

/// Replaces the characters that chat programs would turn into a mention, a link or formatting.
fn without_markup(text: &str) -> String {
    let line = one_line(text).replace('<', "‹").replace('>', "›").replace('@', "＠").replace('&', "＆");
    line.replace('`', "'").replace("://", "[:]//").replace("](", "] (")
}

/// A sender's text, as code and with whatever looks like a domain name broken up.
fn quoted(text: &str) -> String {
    let text = without_markup(&text[..text.floor_char_boundary(100)]);
    let mut pieces = text.split('.');
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let ends_domain = piece.contains('/')
            || piece.split(|c: char| !c.is_alphanumeric()).next().is_some_and(|word| word.len() <= 3);
        shown += if ends_domain || shown.to_lowercase().ends_with("www") { "[.]" } else { "." };
        shown += piece;
    }
    format!("`{shown}`")
}

pub fn missed(subject: &str, count: i64, causes: usize, largest: &Failure, are_all_probed: bool) -> Texts {
    let advice = match (are_all_probed, count) {
        (true, 1) => "Once the app is fixed, it is replayed by itself.",
        (true, _) => "Once the app is fixed, they are replayed by themselves.",
        (false, 1) => "Fix the app, then replay it.",
        (false, _) => "Fix the app, then replay them.",
    };
    let kind = match &largest.event_types[..] {
        [] => String::new(),
        [only] => format!(" {}", quoted(only)),
        [first, others @ ..] => {
            format!(" {} and {}", quoted(first), counted(others.len() as i64, "other type", "other types"))
        }
    };
    let result = largest.status_code.map_or("no response".into(), |code| format!("status {code}"));
    let cause = match causes {
        1 if kind.is_empty() => format!(" with {result}"),
        1 => format!(":{kind} with {result}"),
        _ => format!(", from {causes} causes. The largest is {}{kind} with {result}", largest.count),
    };
    Texts {
        firing: format!("{subject}: {} failed{cause}. {advice}", deliveries(count)),
        all_clear: format!("{subject}: no dead letter is left."),
    }
}

pub fn refused(subject: &str, count: i64) -> Texts {
    let requests = counted(count, "request was", "requests were");
    Texts {
        firing: format!("{subject}: {requests} refused in the last 15 minutes. {FIND_CAUSE}"),
        all_clear: format!("{subject}: requests are no longer being refused."),
    }
}

pub fn awaiting_recovery(subject: &str, count: i64) -> Texts {
    let requests = counted(count, "refused request waits", "refused requests wait");
    Texts {
        firing: format!("{subject}: {requests}, and nothing has verified since. {FIND_CAUSE}"),
        ..refused(subject, count)
    }
}

pub fn failing(subject: &str, count: i64) -> Texts {
    Texts {
        firing: format!(
            "{subject}: most attempts are failing, with {} waiting. Check the app; hookshelf keeps trying.",
            deliveries(count)
        ),
        all_clear: format!("{subject}: attempts are no longer failing."),
    }
}

/// `first` is the oldest of the `lines` deliveries that others wait behind.
pub fn blocked(subject: &str, first: DeliveryId, lines: usize) -> Texts {
    let who = match lines {
        1 => format!("delivery {first} keeps failing, and later ones wait behind it"),
        _ => format!("{lines} deliveries keep failing, the oldest {first}, and later ones wait behind each"),
    };
    Texts {
        firing: format!("{subject}: {who}. Fix the app and retry, or cancel what is in the way."),
        all_clear: format!("{subject}: nothing is blocked any more."),
    }
}

pub fn expiring(subject: &str, count: i64) -> Texts {
    Texts {
        firing: format!(
            "{subject}: this listener has {} waiting, and the oldest is given up within a day. Start `hookshelf listen`.",
            deliveries(count)
        ),
        all_clear: format!("{subject}: no delivery is waiting for its last day any more."),
    }
}

pub fn catch_up_failed(subject: &str) -> Texts {
    Texts {
        firing: format!(
            "{subject}: catching up with the provider has failed for 30 minutes, so an event that never arrived would go \
             unnoticed. `hookshelf catch-up` says why."
        ),
        all_clear: format!("{subject}: catching up is no longer failing."),
    }
}

pub fn disk_low(DiskSpace { free, .. }: DiskSpace) -> Texts {
    Texts {
        firing: format!(
            "The database's disk has only {} MB free. Once it is full, senders get 503. Make room, or set \
             HOOKSHELF_RETENTION_SECONDS.",
            free / 1_000_000
        ),
        all_clear: "The database's disk has room again.".into(),
    }
}

pub fn down(subject: &str, count: i64) -> Texts {
    Texts {
        firing: format!(
            "{subject}: the app is down, with {} waiting. Start it, and they are sent.",
            deliveries(count)
        ),
        all_clear: format!("{subject}: the app is responding again."),
    }
}

pub fn backlog(subject: &str, count: i64) -> Texts {
    let advice = "Check the app's speed, the destination's limits and the forwarders.";
    Texts {
        firing: format!(
            "{subject}: a backlog of {}, the oldest due for over 5 minutes. {advice}",
            deliveries(count)
        ),
        all_clear: format!("{subject}: the backlog has caught up."),
    }
}

pub fn no_forwarder() -> Texts {
    Texts {
        firing: "No forwarder is running, so nothing reaches the apps. Deliveries are kept; start \
                 `hookshelf forwarder`."
            .into(),
        all_clear: "A forwarder is running again.".into(),
    }
}

pub fn silent(subject: &str, expected: Duration) -> Texts {
    let span = match expected.as_secs() as i64 {
        seconds if seconds % 3600 == 0 => counted(seconds / 3600, "hour", "hours"),
        seconds if seconds % 60 == 0 => counted(seconds / 60, "minute", "minutes"),
        seconds => counted(seconds, "second", "seconds"),
    };
    Texts {
        firing: format!(
            "{subject}: no verified request for over {span}. Check the webhook's settings at the provider."
        ),
        all_clear: format!("{subject}: requests are arriving again."),
    }
}

/// One message in place of one for each of many endpoints or destinations.
pub fn many(kind: AlertKind, count: usize) -> Texts {
    let (what, trouble) = match kind {
        AlertKind::Missed => ("destinations", "have dead letters"),
        AlertKind::Down => ("destinations", "are down"),
        AlertKind::Failing => ("destinations", "fail most of their attempts"),
        AlertKind::Blocked => ("destinations", "are blocked by a delivery that keeps failing"),
        AlertKind::Backlog => ("destinations", "have a backlog"),
        AlertKind::Expiring => ("listeners", "have deliveries that are given up within a day"),
        AlertKind::Refused => ("endpoints", "are refusing requests"),
        AlertKind::Silent => ("endpoints", "have fallen silent"),
        _ => ("endpoints", "cannot catch up with their providers"),
    };
    Texts {
        firing: format!("{count} {what} {trouble}. The dashboard and `hookshelf status` list them."),
        all_clear: format!(
            "It is no longer many {what} that {trouble}. Any that still do are named one by one."
        ),
    }
}

/// The closing message for an alert that ended only because its subject is no longer watched.
pub fn no_longer_watched(firing: &str) -> String {
    format!("This is no longer watched, since it was paused, changed or deleted: {firing}")
}
