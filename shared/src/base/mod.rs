//! The values that every other layer uses. Other crates get them through [`crate::model`].

pub mod body;
mod headers;
mod invalid;
pub mod json;
mod secret;
mod status;
mod time;

pub use headers::{HeaderPairs, Headers, header_text, is_relayed};
pub use invalid::{Invalid, check_header_name, check_header_value, check_range};
pub use secret::{MASK, Secret};
pub use status::{Reason, Signing, Status, Verification};
pub use time::Time;

/// Serializes a type as its `Display` text and deserializes it with `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
