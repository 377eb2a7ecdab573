//! The store on a scratch file, under a clock that the tests move.

mod fixture;
mod leases;
mod model;
mod opening;
mod plans;
mod records;
