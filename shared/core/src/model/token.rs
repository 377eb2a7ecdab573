//! Named tokens, and their roles.

use hookshelf_base::{Invalid, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::endpoint::check_name;
use super::{EndpointId, TokenId};

const MOST_ENDPOINTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Monitor,
    Viewer,
    Listener,
    Operator,
    Admin,
}

/// All of a token but its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    pub role: Role,
    /// `null` stands for all, those created later too.
    pub endpoints: Option<Vec<EndpointId>>,
    pub expires_at: Option<Time>,
    pub created_at: Time,
    /// To the minute.
    pub last_used_at: Option<Time>,
}

/// The listener's token that created a pull destination.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Owner {
    pub id: TokenId,
    pub name: String,
}

impl Role {
    /// Whether it may do all that `other` may.
    pub fn includes(self, other: Self) -> bool {
        match other {
            Self::Monitor => true,
            Self::Viewer => self != Self::Monitor,
            _ => self == other || self == Self::Admin,
        }
    }
}

impl Token {
    /// The name of `HOOKSHELF_ADMIN_TOKEN`.
    pub const ADMIN: &str = "admin";
    /// Who acts on a server that has no token.
    pub const ANONYMOUS: &str = "anonymous";

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        if self.has_expired(self.created_at) {
            return Err(Invalid::new("expiresAt", "must be in the future"));
        }
        let problem = match &self.endpoints {
            Some(_) if self.role == Role::Admin => {
                "an admin has them all; leave it out, or choose another role".into()
            }
            Some(ids) if !(1..=MOST_ENDPOINTS).contains(&ids.len()) => {
                format!("give 1 to {MOST_ENDPOINTS} ids, or leave it out for all endpoints")
            }
            _ => return Ok(()),
        };
        Err(Invalid::new("endpoints", problem))
    }
}
