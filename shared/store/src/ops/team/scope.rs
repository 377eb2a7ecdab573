//! Narrows a view of the database to some endpoints.

use hookshelf_core::model::EndpointKey;

use crate::{Reader, Result};

impl<'c> Reader<'c> {
    /// With a scope, every other endpoint looks deleted, and counts for nothing.
    pub fn within(self, scope: Option<&'c [EndpointKey]>) -> Self {
        Self { scope, ..self }
    }

    pub(crate) fn can_see(&self, endpoint: EndpointKey) -> bool {
        self.scope.is_none_or(|scope| scope.contains(&endpoint))
    }

    /// The endpoints that a read about one, or about all, may cover. `None` stands for all that there are.
    pub(crate) fn covered(&self, only: Option<EndpointKey>) -> Option<Vec<EndpointKey>> {
        match only {
            Some(only) => Some(Vec::from_iter(self.can_see(only).then_some(only))),
            None => self.scope.map(Vec::from),
        }
    }

    /// Calls a row operation that takes one endpoint or all, as often as it takes to cover them.
    pub(crate) fn for_covered<T>(
        &self,
        only: Option<EndpointKey>,
        read: impl Fn(Option<EndpointKey>) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self.covered(only) {
            Some(endpoints) => endpoints.into_iter().map(|endpoint| read(Some(endpoint))).collect(),
            None => Ok(vec![read(None)?]),
        }
    }
}
