//! Named tokens. Only a hash of each one's secret is stored.

use hookshelf_core::model::{Token, TokenId};

use crate::ops::to_json;
use crate::tables::{StoredToken, TokenKey};
use crate::{Reader, Result, Txn};

/// Parses a stored token. One that this release cannot read, for example because of an unknown role,
/// grants no access.
fn token_from(StoredToken { last_used_at, details }: StoredToken) -> Option<Token> {
    Some(Token { last_used_at, ..serde_json::from_str(&details).ok()? })
}

impl Reader<'_> {
    /// Oldest first, expired ones too.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<Token> = self.rows.tokens(None)?.into_iter().filter_map(token_from).collect();
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    pub fn token(&self, key: TokenKey) -> Result<Option<Token>> {
        Ok(self.rows.tokens(Some(key))?.pop().and_then(token_from))
    }
}

impl Txn<'_> {
    pub fn create_token(&mut self, token: &Token, hash: &[u8; 32]) -> Result<()> {
        self.rows.insert_token(token.id, hash, &to_json(token)?)
    }

    pub fn token_used(&mut self, id: TokenId) -> Result<()> {
        self.rows.touch_token(id, self.now)
    }

    pub fn revoke_token(&mut self, id: TokenId) -> Result<()> {
        self.rows.remove_token(id)
    }
}
