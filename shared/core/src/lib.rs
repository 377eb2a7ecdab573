//! hookshelf's domain and its rules. Nothing here reads a clock, a file, a socket or a database.

pub mod api;
pub mod config;
pub mod model;
pub mod outbound;
pub mod pull;
pub mod rules;

#[cfg(test)]
mod fuzz;
