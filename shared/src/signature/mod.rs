//! Providers' signature schemes, with no I/O and no clock.
//!
//! A [`Provider`] is a row of data in `providers`. Its [`Scheme`] says where the signature is and
//! which bytes it covers; verifying and signing both read that one description.

mod custom;
mod diagnosis;
mod key;
mod provider;
mod providers;
mod reply;
mod request;
mod sample;
mod scheme;
mod sign;
mod source;
mod verify;

pub use custom::CustomScheme;
pub use diagnosis::{Cause, Diagnosis, Finding, Neighbour};
pub use key::{Algorithm, Encoding, same_secret};
pub use provider::Provider;
pub use reply::Reply;
pub use request::Request;
pub use sample::Sample;
pub use verify::{Event, Verifier};

#[cfg(test)]
mod tests;
