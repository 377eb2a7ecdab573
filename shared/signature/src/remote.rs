//! Says which URLs the receiver must call at a provider: to fetch a key, or to confirm a subscription. This layer makes
//! no calls itself.

use hookshelf_base::Secret;
use url::Url;

use super::{Request, Verifier};

const LONGEST_URL: usize = 2048;

/// Where a provider publishes the key that signed a request. Its host is always one of the provider's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySource {
    pub url: String,
    /// Set if the URL serves several keys.
    pub key_id: Option<String>,
    /// JSON to POST, in place of a GET. The response then has only that key.
    pub post: Option<Secret>,
}

impl KeySource {
    pub(super) fn at(url: String) -> Self {
        Self { url, key_id: None, post: None }
    }
}

/// The URL, if it is HTTPS on port 443 of exactly one of these hosts, with no credentials and no fragment.
pub(super) fn pinned(text: &str, hosts: &[&str]) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|_| text.len() <= LONGEST_URL)?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    (url.scheme() == "https" && url.port().is_none() && is_plain && hosts.contains(&url.host_str()?))
        .then_some(url)
}

impl Verifier<'_> {
    /// The document to give as `fetched`. `None` if the request needs none, or must be refused whatever the key.
    pub fn key_source(&self, request: &Request<'_>) -> Option<KeySource> {
        let locate = self.provider.key_source?;
        self.scheme(request).ok()?.offer(request).ok().filter(|_| self.is_for_this_user(request))?;
        locate(self, request)
    }

    /// A URL of the provider's that must be requested once this request is verified, to confirm a subscription.
    pub fn confirmation_url(&self, request: &Request<'_>) -> Option<String> {
        self.provider.confirmation_url?(self.settings(), request)
    }
}
