//! Sign-ins to the dashboard. Only a keyed hash of each cookie is kept.

use super::{Reader, Result, Txn};
use crate::model::Time;

impl Reader<'_> {
    pub fn has_session(&self, hash: &[u8], now: Time) -> Result<bool> {
        Ok(self
            .value::<Time>("SELECT expires_at FROM session WHERE hash = ?", [hash])?
            .is_some_and(|end| end > now))
    }
}

impl Txn<'_> {
    pub fn start_session(&mut self, hash: &[u8], expires_at: Time) -> Result<()> {
        self.run("DELETE FROM session WHERE expires_at <= ?", [self.now])?;
        self.run("INSERT INTO session VALUES (?, ?)", (hash, expires_at)).map(drop)
    }

    pub fn end_session(&mut self, hash: &[u8]) -> Result<()> {
        self.run("DELETE FROM session WHERE hash = ?", [hash]).map(drop)
    }
}
