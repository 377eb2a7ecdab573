//! Tokens, sign-ins, the audit log and erasure.

pub mod audit;
pub mod erase;
pub mod session;
pub mod tokens;
