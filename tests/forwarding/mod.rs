//! Getting a delivery to the app.

mod attempts;
mod connections;
mod controls;
mod credentials;
mod destinations;
mod leases;
mod listen;
mod responses;
mod split;
mod subjects;
mod transforms;
