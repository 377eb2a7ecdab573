//! A request exactly as it arrived.

use bytes::Bytes;

use super::{Headers, MASK};

/// The most that a body limit can be set to.
pub const LARGEST_BODY: usize = 64 << 20;

/// Never changed once stored; replays share it.
#[derive(Clone, Debug)]
pub struct Payload {
    pub method: String,
    pub target: Target,
    /// `None` for a sample, which no one sent.
    pub remote_address: Option<String>,
    pub headers: Headers,
    pub body: Bytes,
}

/// A request's path and query, undecoded: `/in/ID/sub/path?query`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(pub String);

impl Target {
    fn path(&self) -> &str {
        self.0.split('?').next().unwrap_or_default()
    }

    pub fn endpoint_id(&self) -> &str {
        self.path().split('/').nth(2).unwrap_or_default()
    }

    /// What follows the endpoint's id: nothing, or text that starts with a slash.
    pub fn sub_path(&self) -> &str {
        let path = self.path();
        path.match_indices('/').nth(2).map_or("", |(at, _)| &path[at..])
    }

    pub fn query(&self) -> &str {
        self.0.split_once('?').map_or("", |(_, query)| query)
    }

    /// The whole of it, for people to read.
    pub fn shown(&self) -> String {
        match self.0.split_once('?') {
            Some((path, query)) => format!("{path}?{}", mask_query(query)),
            None => self.0.clone(),
        }
    }

    /// The query for people to read.
    pub fn shown_query(&self) -> String {
        mask_query(self.query())
    }
}

/// Hides the secret that Meta's handshake carries in its query.
pub(super) fn mask_query(query: &str) -> String {
    let mask = |pair: &str| match (form_urlencoded::parse(pair.as_bytes()).next(), pair.split_once('=')) {
        (Some((name, _)), Some((raw_name, _)))
            if name == "hub.verify_token" || name == "hub_verify_token" =>
        {
            format!("{raw_name}={MASK}")
        }
        _ => pair.to_owned(),
    };
    query.split('&').map(mask).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_without_decoding() {
        let target = Target("/in/ID/a%2Fb/c?x=/1?&y".into());
        assert_eq!([target.endpoint_id(), target.sub_path(), target.query()], ["ID", "/a%2Fb/c", "x=/1?&y"]);
        let bare = Target("/in/ID?a/b/c".into());
        assert_eq!([bare.endpoint_id(), bare.sub_path()], ["ID", ""]);
    }

    #[test]
    fn hides_metas_token_however_it_is_spelled() {
        let target = Target("/in/ID?hub%2Everify_token=a&b=%20&hub_verify_token=a".into());
        assert_eq!(target.shown_query(), "hub%2Everify_token=***&b=%20&hub_verify_token=***");
    }
}
