//! The store's operations on a scratch database, under a clock that the tests move. Nothing here
//! depends on which database it is.

mod clock;
mod events;
mod feed;
pub(crate) mod fixture;
mod incidents;
mod leases;
mod limits;
mod model;
mod records;
mod spool;
