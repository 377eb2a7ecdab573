//! Managing and inspecting, through the API, the client commands and the dashboard.

mod access;
mod apply;
mod cli;
mod dashboard;
mod endpoints;
mod events;
mod listing;
mod selection;
mod strict;
mod token;
