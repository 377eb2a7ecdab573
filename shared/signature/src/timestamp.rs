//! Where a signed time is, how it is written, and how old it may be.

use std::time::{Duration, SystemTime};

use hookshelf_base::Time;

use super::source::Source;

#[derive(Clone, Copy, Debug)]
pub(super) struct Timestamp<'a> {
    pub place: Place<'a>,
    pub unit: Unit,
    pub window: Window,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Place<'a> {
    /// The first entry with this prefix in the signature's list.
    Entry(&'a str),
    /// The same, which the sender writes after the signature.
    LastEntry(&'a str),
    Apart(Source<'a>),
    /// A claim of the token.
    Claim(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Seconds,
    Milliseconds,
    /// Told apart by their size, and written as seconds.
    SecondsOrMilliseconds,
    Rfc3339,
    /// The same, and UTC if it has no offset.
    Iso8601,
    HttpDate,
}

/// How far, in seconds, the signed time may be from the clock.
#[derive(Clone, Copy, Debug)]
pub(super) enum Window {
    EitherWay(u32),
    /// Any time in the future passes.
    Age(u32),
    /// The same, and exactly that age is too old.
    Younger(u32),
    /// No time in the future passes, unless the user sets a tolerance.
    Past(u32),
    /// From the signed time until the token's `exp`, with this leeway.
    UntilExpiry(u32),
    /// For a provider whose retries keep the first time: this much late, or this much early.
    Retried {
        late: u32,
        early: u32,
    },
    /// The provider's own library does not look at the time.
    Unchecked,
}

impl Unit {
    pub(crate) fn parse(self, text: &[u8]) -> Option<Time> {
        let text = str::from_utf8(text).ok()?;
        match self {
            Self::Seconds => text.parse().ok().map(Time::from_seconds),
            Self::Milliseconds => text.parse().ok().map(Time),
            Self::SecondsOrMilliseconds if text.len() > 11 => text.parse().ok().map(Time),
            Self::SecondsOrMilliseconds => text.parse().ok().map(Time::from_seconds),
            Self::Rfc3339 => text.parse().ok(),
            Self::Iso8601 => text.parse().or_else(|_| format!("{text}Z").parse()).ok(),
            Self::HttpDate => Some(
                Time(0)
                    + httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?,
            ),
        }
    }

    pub(crate) fn format(self, time: Time) -> String {
        match self {
            Self::Seconds | Self::SecondsOrMilliseconds => time.seconds().to_string(),
            Self::Milliseconds => time.0.to_string(),
            Self::Rfc3339 => time.to_string(),
            Self::Iso8601 => time.to_string().replace('Z', "+00:00"),
            Self::HttpDate => httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + time.since(Time(0))),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct SignedTimes {
    pub signed_at: Option<Time>,
    pub expires_at: Option<Time>,
}

/// What apps commonly allow where the provider's library leaves it to them.
const USUAL_WINDOW: u32 = 300;

impl Timestamp<'_> {
    /// Whether a time that was good on arrival may be too old when the app checks it. The last tenth of the window is
    /// left for the way there, and for the app's clock.
    pub(crate) fn has_aged(&self, times: SignedTimes, arrived_at: Time, now: Time) -> bool {
        let soon = now + Duration::from_secs(self.apps_window().div_ceil(10).into());
        !self.is_fresh(times, soon) && self.is_fresh(times, arrived_at)
    }

    pub(crate) fn is_fresh(&self, times: SignedTimes, at: Time) -> bool {
        self.exceeded(times, at, Some(self.apps_window())).is_none()
    }

    /// In seconds. An app may check the time even where its provider's library does not.
    fn apps_window(&self) -> u32 {
        use Window::{Age, EitherWay, Past, Retried, Unchecked, UntilExpiry, Younger};
        match self.window {
            EitherWay(seconds) | Age(seconds) | Younger(seconds) | Past(seconds) | UntilExpiry(seconds) => {
                seconds
            }
            Retried { late, .. } => late,
            Unchecked => USUAL_WINDOW,
        }
    }

    /// The window in seconds, if the time that a request signs lies outside it.
    pub(crate) fn exceeded(&self, times: SignedTimes, now: Time, tolerance: Option<u32>) -> Option<u32> {
        let signed = times.signed_at?;
        // A sender that counts whole seconds is compared in whole seconds.
        let now = match self.unit {
            Unit::Seconds | Unit::HttpDate => Time::from_seconds(now.seconds()),
            Unit::Milliseconds | Unit::SecondsOrMilliseconds | Unit::Rfc3339 | Unit::Iso8601 => now,
        };
        let (late, early) = (now.since(signed).as_millis(), signed.since(now).as_millis());
        let (distance, seconds) = match self.window {
            Window::Age(seconds) => (late, seconds),
            Window::Younger(seconds) => (late + 1, seconds),
            Window::Past(seconds) if early > 0 && tolerance.is_none() => return Some(seconds),
            Window::EitherWay(seconds) | Window::Past(seconds) => (late.max(early), seconds),
            Window::UntilExpiry(leeway) => (now.since(times.expires_at?).as_millis().max(early), leeway),
            Window::Retried { early: seconds, .. } if early > 0 => (early, seconds),
            Window::Retried { late: seconds, .. } => (late, seconds),
            Window::Unchecked => (late.max(early), tolerance?),
        };
        let seconds = tolerance.unwrap_or(seconds);
        (distance > u128::from(seconds) * 1000).then_some(seconds)
    }
}
