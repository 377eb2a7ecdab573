//! Providers' signature schemes, with no I/O and no clock.
//!
//! A [`Provider`] is a row of data in `providers`. Its [`Scheme`] says where the signature is and
//! which bytes it covers; verifying and signing both read that one description.

mod batches;
mod certificate;
mod custom;
mod diagnosis;
mod hash;
mod jwt;
mod key;
mod message;
mod offer;
mod provider;
mod providers;
mod remote;
mod reply;
mod request;
mod sample;
mod scheme;
mod secrets;
mod settings;
mod sign;
mod source;
mod subjects;
mod timestamp;
mod verify;

pub use batches::Batch;
pub use diagnosis::{Cause, Diagnosis, Finding, Neighbour};
pub use hash::{Algorithm, Encoding, same_secret};
pub use provider::Provider;
pub use remote::KeySource;
pub use reply::Reply;
pub use request::Request;
pub use sample::Sample;
pub use settings::{KeyEncoding, OneOrMore, SchemeSettings, Setting, SettingKind, TimestampUnit};
pub use subjects::UsualSelectors;
pub use verify::{Event, MAX_LABEL_BYTES, Verifier};

#[cfg(test)]
mod tests;
