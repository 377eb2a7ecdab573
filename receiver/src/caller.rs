//! Who is calling the API, and which endpoints they may see.

use std::sync::Arc;

use hookshelf_base::Time;
use hookshelf_core::api::Identity;
use hookshelf_core::model::{EndpointId, EndpointKey, Owner, Role, Token};
use hookshelf_store::{Reader, StoreError};

use crate::access::policy::Action;

pub(crate) struct Caller {
    pub identity: Identity,
    /// The keys of the endpoints that the token is limited to, without any that were deleted. `None` means all.
    scope: Option<Vec<EndpointKey>>,
    /// When a sign-in through the identity provider ends.
    pub ends_at: Option<Time>,
}

impl Caller {
    pub(crate) fn admin(name: &str) -> Arc<Self> {
        Self::without_token(name, Role::Admin, None)
    }

    pub(crate) fn without_token(name: &str, role: Role, ends_at: Option<Time>) -> Arc<Self> {
        let identity = Identity {
            token_id: None,
            name: name.into(),
            role,
            endpoints: None,
            actions: Action::allowed_for(role),
        };
        Arc::new(Self { identity, scope: None, ends_at })
    }

    pub(crate) fn of(reader: Reader<'_>, token: &Token) -> Result<Arc<Self>, StoreError> {
        let Token { id, name, role, endpoints, .. } = token.clone();
        let keys = |ids: &Vec<EndpointId>| {
            ids.iter().filter_map(|id| reader.endpoint_key(*id).transpose()).collect()
        };
        let scope = endpoints.as_ref().map(keys).transpose()?;
        Ok(Arc::new(Self {
            identity: Identity {
                token_id: Some(id),
                name,
                role,
                endpoints,
                actions: Action::allowed_for(role),
            },
            scope,
            ends_at: None,
        }))
    }

    pub(crate) fn view_of<'c>(&'c self, reader: Reader<'c>) -> Reader<'c> {
        reader.within(self.scope.as_deref()).seen_by(self.identity.role)
    }

    pub(crate) fn has_all_endpoints(&self) -> bool {
        self.scope.is_none()
    }

    /// The owner to record on a destination that this caller creates. Only listener tokens own destinations; `None`
    /// means that it belongs to the admins.
    pub(crate) fn as_owner(&self) -> Option<Owner> {
        let Identity { token_id, name, role, .. } = &self.identity;
        token_id.filter(|_| *role == Role::Listener).map(|id| Owner { id, name: name.clone() })
    }
}
