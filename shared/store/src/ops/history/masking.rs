//! Gives each reader the masks for the endpoints that it reads of.

use std::collections::HashMap;

use hookshelf_base::Secret;
use hookshelf_core::model::{DeliveryId, EndpointKey, Payload, Role, Route};
use hookshelf_core::rules::masks::Masks;

use crate::ops::distinct;
use crate::{Reader, Result};

/// What the masks of some endpoints are made from.
pub(crate) struct MaskSources<'c> {
    admin_token: Option<&'c Secret>,
    /// Empty for an admin.
    routes: Vec<Route>,
}

pub(crate) struct MasksByEndpoint<'s> {
    for_admin: Masks<'s>,
    below_admin: HashMap<EndpointKey, Masks<'s>>,
}

impl MaskSources<'_> {
    pub(crate) fn masks(&self) -> MasksByEndpoint<'_> {
        let masks = |route| Masks::below_admin(self.admin_token, route);
        MasksByEndpoint {
            for_admin: Masks::for_admin(self.admin_token),
            below_admin: self.routes.iter().map(|route| (route.endpoint.key, masks(route))).collect(),
        }
    }
}

impl<'s> MasksByEndpoint<'s> {
    pub(crate) fn of(&self, endpoint: EndpointKey) -> &Masks<'s> {
        self.below_admin.get(&endpoint).unwrap_or(&self.for_admin)
    }
}

impl<'c> Reader<'c> {
    /// Below admin, summaries, details, failure groups and searches leave out what [`Masks`] hides.
    pub fn seen_by(self, role: Role) -> Self {
        Self { is_below_admin: role != Role::Admin, ..self }
    }

    pub(crate) fn mask_sources(
        &self,
        endpoints: impl IntoIterator<Item = EndpointKey>,
    ) -> Result<MaskSources<'c>> {
        let mut routes = Vec::new();
        if self.is_below_admin {
            routes = self.routes_of(self.endpoints_by_key(&distinct(endpoints))?.into_values().collect())?;
        }
        Ok(MaskSources { admin_token: self.keys.admin_token.as_ref(), routes })
    }

    /// Unlike [`Self::payload`], it may go to the caller.
    pub fn shown_payload(&self, id: DeliveryId) -> Result<Option<Payload>> {
        self.masked_payload(id, |masks, payload| masks.hide_in_payload(payload))
    }

    /// The same for a listener's app.
    pub fn pulled_payload(&self, id: DeliveryId) -> Result<Option<Payload>> {
        self.masked_payload(id, |masks, payload| masks.hide_from_listener(payload))
    }

    fn masked_payload(&self, id: DeliveryId, hide: fn(&Masks<'_>, &mut Payload)) -> Result<Option<Payload>> {
        let Some(row) = self.live(self.rows.deliveries(&[id])?)?.pop() else { return Ok(None) };
        let mut payload = self.payload_of(&row)?;
        hide(self.mask_sources([row.endpoint])?.masks().of(row.endpoint), &mut payload);
        Ok(Some(payload))
    }
}
