//! Where on an endpoint a request arrived.

use hookshelf_base::{MASK, Time};

/// A sender must not be able to make masking its query slow.
const MOST_MARKED: usize = 64;
/// Meta's and Strava's handshakes carry a secret in these.
const ALWAYS_SECRET: [&str; 2] = ["hub.verify_token", "hub_verify_token"];

/// A request's path and query, undecoded: `/in/ID/sub/path?query`.
///
/// For some providers hookshelf appends notes, each after a `#`, which no real request can contain. `secret=NAME`
/// names a query parameter that must never be shown. `scope=TEXT` is text that must match, as well as the event id,
/// for a request to count as a duplicate. `base=URL` is what stood before the path in the URL that was signed.
/// `batch=TIME` marks an item, and says when its batch arrived. `whole=TEXT` says why a batch was not split.
/// `fetched=` marks an event from the provider's API.
/// `ticket=NUMBER` tells a receiver with a spool whether a commit of unknown result has stored the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(pub String);

impl Target {
    /// Without hookshelf's notes.
    pub fn as_sent(&self) -> &str {
        self.0.split('#').next().unwrap_or_default()
    }

    /// The id, the sub-path and the query. People paste a URL with a doubled slash, or add `&key=…` to one that
    /// has no query, and the id is plain all the same.
    fn parts(&self) -> (&str, &str, &str) {
        let (_, rest) = self.as_sent().trim_start_matches('/').split_once('/').unwrap_or_default();
        let (id, rest) = rest.split_at(rest.find(['/', '?', '&']).unwrap_or(rest.len()));
        let (sub_path, query) =
            rest.strip_prefix('&').map(|query| ("", query)).or(rest.split_once('?')).unwrap_or((rest, ""));
        (id, sub_path, query)
    }

    pub fn endpoint_id(&self) -> &str {
        self.parts().0
    }

    /// What follows the endpoint's id: nothing, or text that starts with a slash.
    pub fn sub_path(&self) -> &str {
        self.parts().1
    }

    pub fn query(&self) -> &str {
        self.parts().2
    }

    pub(super) fn sub_path_and_query(&self) -> (&str, &str) {
        let (_, sub_path, query) = self.parts();
        (sub_path, query)
    }

    fn notes(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.split('#').skip(1).filter_map(move |note| note.strip_prefix(name)?.strip_prefix('='))
    }

    /// Makes [`Self::shown_query`] mask each parameter whose name passes.
    pub(crate) fn mark_secrets(&mut self, is_secret: impl Fn(&str) -> bool) {
        let names = form_urlencoded::parse(self.query().as_bytes()).map(|(name, _)| name.into_owned());
        let names: std::collections::BTreeSet<String> =
            names.filter(|name| is_secret(name) && !name.contains('#')).take(MOST_MARKED).collect();
        names.iter().for_each(|name| self.mark_secret(name));
    }

    /// The values that [`Self::shown_query`] masks.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.query()
            .split('&')
            .filter(|pair| self.is_secret(pair))
            .filter_map(|pair| Some(pair.split_once('=')?.1))
    }

    pub(super) fn set_signed_base(&mut self, base: &str) {
        self.0.extend(["#base=", &base.replace('#', "%23")]);
    }

    /// The whole URL that its sender signed, if that was noted.
    pub(crate) fn signed_url(&self) -> Option<String> {
        Some(format!("{}{}", self.notes("base").next()?, self.as_sent()))
    }

    pub(crate) fn mark_secret(&mut self, parameter: &str) {
        if !self.query().is_empty() {
            self.0.extend(["#secret=", parameter]);
        }
    }

    pub(super) fn set_event_scope(&mut self, scope: &str) {
        self.0.extend(["#scope=", scope]);
    }

    pub(crate) fn event_scope(&self) -> Option<&str> {
        self.notes("scope").next()
    }

    pub(super) fn set_batch_arrival(&mut self, time: Time) {
        self.0.extend(["#batch=", &time.0.to_string()]);
    }

    pub(crate) fn batch_arrival(&self) -> Option<Time> {
        self.notes("batch").next()?.parse().ok().map(Time)
    }

    pub fn set_fetched(&mut self) {
        self.0.push_str("#fetched=");
    }

    pub fn is_fetched(&self) -> bool {
        self.notes("fetched").next().is_some()
    }

    pub fn set_ticket(&mut self, ticket: i64) {
        self.0.extend(["#ticket=", &ticket.to_string()]);
    }

    pub fn ticket(&self) -> Option<i64> {
        self.notes("ticket").next()?.parse().ok()
    }

    /// All of it that came from the request. A search for a number must not match one of hookshelf's own.
    pub fn senders_text(&self) -> String {
        self.notes("base").chain([self.as_sent()]).chain(self.event_scope()).collect()
    }

    pub fn set_why_whole(&mut self, why: &super::Whole) {
        self.0.extend(["#whole=", &why.to_string()]);
    }

    pub fn why_whole(&self) -> Option<&str> {
        self.notes("whole").next()
    }

    /// Another path and query, with the same notes.
    pub(crate) fn changed_to(&self, path_and_query: &str) -> Self {
        Self(format!("{path_and_query}{}", &self.0[self.as_sent().len()..]))
    }

    /// The path and query for display, with secret parameters masked.
    pub fn shown(&self) -> String {
        let sent = self.as_sent();
        format!("{}{}", &sent[..sent.len() - self.query().len()], self.shown_query())
    }

    /// The query without the parameters that [`Self::shown_query`] masks.
    pub(crate) fn query_without_secrets(&self) -> String {
        self.query().split('&').filter(|pair| !self.is_secret(pair)).collect::<Vec<_>>().join("&")
    }

    /// Without the parameters that are masked, or whose names pass.
    pub(crate) fn without_secrets(mut self, is_secret: impl Fn(&str) -> bool) -> Self {
        self.mark_secrets(is_secret);
        let sent = self.as_sent();
        self.changed_to(&format!(
            "{}{}",
            &sent[..sent.len() - self.query().len()],
            self.query_without_secrets()
        ))
    }

    /// The query for people to read.
    pub fn shown_query(&self) -> String {
        // Most requests have no query, and a list asks this of each.
        if !self.0.contains(['?', '&']) {
            return String::new();
        }
        let show = |pair: &str| match pair.split_once('=') {
            Some((name, _)) if self.is_secret(pair) => format!("{name}={MASK}"),
            _ => pair.to_owned(),
        };
        self.query().split('&').map(show).collect::<Vec<_>>().join("&")
    }

    fn is_secret(&self, pair: &str) -> bool {
        let name = form_urlencoded::parse(pair.as_bytes()).next().filter(|_| pair.contains('='));
        name.is_some_and(|(name, _)| {
            ALWAYS_SECRET.contains(&&*name) || self.notes("secret").any(|marked| marked == name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_without_decoding() {
        for (target, parts) in [
            ("/in/ID/a%2Fb/c?x=/1?&y", ("ID", "/a%2Fb/c", "x=/1?&y")),
            ("/in/ID?a/b/c", ("ID", "", "a/b/c")),
            ("//in/ID/a&b", ("ID", "/a&b", "")),
            ("/in/ID&key=K/1?x", ("ID", "", "key=K/1?x")),
            ("/in/ID/a#scope=1", ("ID", "/a", "")),
            ("", ("", "", "")),
        ] {
            assert_eq!(Target(target.into()).parts(), parts);
        }
    }

    #[test]
    fn hides_a_secret_however_it_is_spelled() {
        let mut target = Target("/in/ID?hub%2Everify_token=a&b=%20&hub_verify_token=a&%6Bey=k".into());
        target.mark_secret("key");
        assert_eq!(target.shown(), "/in/ID?hub%2Everify_token=***&b=%20&hub_verify_token=***&%6Bey=***");
        assert_eq!(target.query_without_secrets(), "b=%20");
        assert!(target.query().ends_with("ey=k"));
    }
}
