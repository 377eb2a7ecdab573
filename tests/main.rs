//! Drives the real binary over real sockets.

mod api;
mod defaults;
mod forwarding;
mod harness;
mod incidents;
mod operations;
mod production;
mod receiving;
mod released;
mod signatures;
mod team;
