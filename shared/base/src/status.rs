//! Where a delivery stands, and why.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident $variants:tt) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name $variants
    };
}

named_enum! {
    /// The status of a delivery. A forward has one of `delivered`, `failed`, `dead` and `pending`, or is `skipped`
    /// if it was not sent on purpose. A delivery whose forwards were all skipped is `captured`.
    Status {
        Captured,
        Duplicate,
        // A delivery has the greatest status among its forwards, so the order of these five matters.
        Skipped,
        Delivered,
        Failed,
        Dead,
        Pending,
    }
}

impl Status {
    /// Whether the status is `failed` or `dead`: sending ended, and the destination never accepted the delivery.
    pub fn is_missed(self) -> bool {
        matches!(self, Self::Failed | Self::Dead)
    }
}

named_enum! {
    /// Why a delivery was captured rather than forwarded, or why a forward was given up on purpose.
    Reason { NoDestination, Filtered, VerificationFailed, Handshake, BodyTooLarge, Loop, AddressDenied, KeyUnavailable,
        Split, Cancelled, Superseded, Dismissed }
}

impl Reason {
    /// Whether the sender got an error.
    pub fn is_refusal(self) -> bool {
        self.is_recoverable() || matches!(self, Self::BodyTooLarge | Self::Loop)
    }

    /// Whether a request refused for this reason may be accepted when it is checked again, say with a fixed secret.
    pub fn is_recoverable(self) -> bool {
        matches!(self, Self::VerificationFailed | Self::AddressDenied | Self::KeyUnavailable)
    }
}

named_enum! {
    /// Which signature a destination gets. `auto` is the one that arrived for as long as that can pass, and then a new
    /// one. `original` is always the one that arrived, and `refresh` a new one for each attempt. `standard-webhooks`
    /// adds one of that scheme, whatever the provider.
    #[derive(Default)]
    Signing {
        #[default]
        Auto,
        Original,
        Refresh,
        #[serde(rename = "standard-webhooks")]
        #[strum(serialize = "standard-webhooks")]
        StandardWebhooks,
    }
}

impl Signing {
    /// For one that is to override the destinations' own.
    pub fn check_override(signing: Option<Self>) -> Result<(), crate::Invalid> {
        if signing == Some(Self::StandardWebhooks) {
            return Err(crate::Invalid::new(
                "signing",
                "standard-webhooks is set on a destination, with its secret",
            ));
        }
        Ok(())
    }
}

named_enum! {
    /// What checking a request's signature gave.
    Verification {
        Valid,
        Skipped,
        MissingSignature,
        MalformedSignature,
        SignatureMismatch,
        TimestampOutOfTolerance,
    }
}
