//! Drives the real binary over real sockets.

mod access;
mod apply;
mod bulk_replay;
mod cli;
mod controls;
mod crash;
mod dashboard;
mod destinations;
mod diagnosis;
mod endpoints;
mod events;
mod fidelity;
mod forwarding;
mod harness;
mod ingest;
mod leases;
mod listen;
mod listing;
mod operations;
mod processes;
mod providers;
mod recovery;
mod released;
mod replay;
mod signing;
mod token;
