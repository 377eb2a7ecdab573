//! A request exactly as it arrived.

use bytes::Bytes;

use super::{Headers, MASK};
use crate::base::body::is_gzip;

/// The most that a body limit can be set to.
pub const LARGEST_BODY: usize = 64 << 20;

pub const EDITED_HEADER: &str = "x-hookshelf-edited";

/// Never changed once stored; replays share it.
#[derive(Clone, Debug)]
pub struct Payload {
    pub method: String,
    pub target: Target,
    /// `None` for a sample or an edit, which no one sent.
    pub remote_address: Option<String>,
    pub headers: Headers,
    pub body: Bytes,
}

impl Payload {
    /// A sender can set the header too, but always has an address.
    pub fn is_edited(&self) -> bool {
        self.remote_address.is_none() && self.headers.get(EDITED_HEADER).is_some()
    }

    /// The same request with another body.
    pub(crate) fn edited(mut self, body: Bytes) -> Self {
        if self.headers.get("content-length").is_some() {
            self.headers.set("content-length", body.len().to_string().as_bytes());
        }
        if is_gzip(&self.body) && !is_gzip(&body) {
            self.headers.retain(|name| name != "content-encoding");
        }
        // They are the original's, and no longer say anything true.
        self.headers.retain(|name| !name.starts_with("x-hookshelf-"));
        self.headers.push(EDITED_HEADER, b"1");
        Self { remote_address: None, body, ..self }
    }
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

    /// The query without the parameters that [`Self::shown_query`] masks.
    pub(crate) fn query_without_secrets(&self) -> String {
        self.query()
            .split('&')
            .filter(|pair| pair.is_empty() || mask_query(pair) == *pair)
            .collect::<Vec<_>>()
            .join("&")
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
