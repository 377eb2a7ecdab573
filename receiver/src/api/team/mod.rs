//! Tokens, sign-ins, the audit log and erasure.

pub(super) mod audit;
pub(super) mod erase;
pub(super) mod session;
pub(super) mod tokens;
