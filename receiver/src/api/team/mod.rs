//! Tokens, sign-ins, the audit log and erasure.

pub(super) mod audit;
pub(super) mod erase;
pub(super) mod session;
pub(super) mod single_sign_on;
pub(super) mod tokens;
