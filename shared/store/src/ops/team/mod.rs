//! Tokens and their scopes, the audit log, and erasure.

pub(crate) mod audit;
pub(crate) mod erase;
pub(crate) mod scope;
pub(crate) mod tokens;
