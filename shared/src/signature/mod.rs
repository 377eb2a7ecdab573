//! Providers' signature schemes, with no I/O and no clock.
//!
//! A [`Provider`] is a row of data in `providers`. Its [`Scheme`] says where the signature is and
//! which bytes it covers; verifying and signing both read that one description.

mod key;
mod provider;
mod providers;
mod reply;
mod request;
mod scheme;
mod sign;
mod source;
mod verify;

pub use provider::Provider;
pub use reply::Reply;
pub use request::Request;
pub use verify::{Event, Verifier};

#[cfg(test)]
mod tests;
