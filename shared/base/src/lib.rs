//! The values that every other crate uses: times, headers and secrets, and the one reader of bodies.

pub mod body;
pub mod credentials;
pub mod handshake;
mod headers;
mod invalid;
pub mod json;
mod secret;
mod status;
mod time;
pub mod unpack;

pub use headers::{HeaderPairs, Headers, header_text, is_relayed};
pub use invalid::{Invalid, check_header_name, check_header_value, check_range};
pub use secret::{MASK, Secret, exposed_json, is_hidden, keep_masked};
pub use status::{Reason, Signing, Status, Verification};
pub use time::Time;
