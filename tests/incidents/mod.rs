//! Finding out what is wrong, and sending it again.

mod alerts;
mod bulk_replay;
mod failures;
mod payloads;
mod replay;
mod withdraw;
