//! Finding out what is wrong, and sending it again.

mod alerts;
mod bulk_replay;
mod failures;
mod replay;
mod withdraw;
