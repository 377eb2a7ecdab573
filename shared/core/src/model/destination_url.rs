//! A destination's URL, and where a delivery goes under it.

use std::fmt;
use std::sync::Arc;

use data_encoding::BASE64;
use hookshelf_base::MASK;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use url::{Position, Url};

use super::Target;

const MAX_BYTES: usize = 4096;
const PERCENT_ENCODE: &str = "percent-encode a password: write / as %2F, ? as %3F, # as %23 and @ as %40";

/// An `http` or `https` URL, with credentials or without. `Display` masks the password, or a user
/// name that stands alone, which is how APIs take a key.
#[derive(Clone, PartialEq, Eq, utoipa::ToSchema)]
#[schema(value_type = String, example = "http://localhost:4000/hooks")]
pub struct DestinationUrl(Parsed);

#[derive(Clone, PartialEq, Eq)]
struct Parsed {
    typed: String,
    url: Url,
    /// Kept, since each attempt needs it several times.
    origin: Arc<str>,
}

impl DestinationUrl {
    /// The error never quotes `text`, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let typed = text.trim();
        let scheme = typed.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err("must start with http:// or https://, as in http://localhost:4000/hooks".into());
        }
        if typed.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err("must not contain white space; write a space as %20".into());
        }
        let advice = if typed.contains('@') { format!("; {PERCENT_ENCODE}") } else { String::new() };
        let url = Url::parse(typed).map_err(|error| format!("is not a valid URL ({error}){advice}"))?;
        if url.as_str().len() > MAX_BYTES {
            return Err(format!("must be at most {MAX_BYTES} bytes long"));
        }
        if url.fragment().is_some() {
            return Err(format!("must not have a #fragment, which is never sent; write # as %23{advice}"));
        }
        if url.port() == Some(0) {
            return Err("must have a port from 1 to 65535".into());
        }
        Ok(Self::new(typed.to_owned(), url))
    }

    /// Refuses a URL such as `http://relay:2024/Spring@app/hook`, where the slash in a password turns the user name
    /// into the host. It is for new input only, since a stored URL must stay readable.
    pub fn check_unambiguous(&self) -> Result<(), String> {
        let Parsed { typed, url, .. } = &self.0;
        let rest = typed.split_once("://").unwrap_or_default().1;
        let (authority, after) = rest.split_at(rest.find(['/', '?', '\\']).unwrap_or(rest.len()));
        let could_be_user =
            url.domain().is_some_and(|name| name != "localhost" && !name.ends_with(".localhost"));
        if could_be_user && authority.contains(':') && after.contains('@') {
            return Err(format!(
                "has an @ after what reads as its host; {PERCENT_ENCODE}. In a path or a query, write @ as %40"
            ));
        }
        Ok(())
    }

    /// Its own path and query, either of which may be all that guards the app.
    pub(crate) fn path_and_query(&self) -> &str {
        &self.0.url[Position::BeforePath..]
    }

    /// Without all that may be a secret: for people who are not admins.
    pub fn shown_origin(&self) -> Self {
        let mut url = self.without_credentials().0.url;
        url.set_path(if self.path_and_query() == "/" { "" } else { MASK });
        url.set_query(None);
        Self::of(url)
    }

    /// Checks a value for the `Host` header.
    pub fn check_host(host: &str) -> Result<(), hookshelf_base::Invalid> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
        if host.len() > 260 || !host.bytes().all(is_allowed) || Url::parse(&format!("http://{host}")).is_err()
        {
            return Err(hookshelf_base::Invalid::new(
                "host",
                "must be a name with an optional port, such as shop.test:8443",
            ));
        }
        Ok(())
    }

    /// The URL to use when a user enters this one in `field`, in place of `previous`.
    pub fn entered(self, field: &str, previous: Option<&Self>) -> Result<Self, hookshelf_base::Invalid> {
        if previous != Some(&self) {
            self.check_unambiguous().map_err(|problem| hookshelf_base::Invalid::new(field, problem))?;
        }
        let has_hidden_path = self.path_and_query().strip_prefix('/') == Some(MASK);
        self.unmasked(previous)
            .filter(|_| !has_hidden_path)
            .ok_or_else(|| hookshelf_base::Invalid::nothing_to_keep(field))
    }

    /// Puts the secret of `previous` back in place of the mask. `None` if there is none to keep.
    fn unmasked(self, previous: Option<&Self>) -> Option<Self> {
        let mut url = self.0.url.clone();
        match (url.username(), url.password()) {
            (_, Some(MASK)) => url.set_password(Some(previous?.0.url.password()?)).ok()?,
            (MASK, None) => url.set_username(previous?.lone_user_name()?).ok()?,
            _ => return Some(self),
        }
        Some(Self::of(url))
    }

    pub fn without_credentials(&self) -> Self {
        let mut url = self.0.url.clone();
        // These fail only for a URL without a host.
        let _ = (url.set_username(""), url.set_password(None));
        Self::of(url)
    }

    fn of(url: Url) -> Self {
        Self::new(url.to_string(), url)
    }

    fn new(typed: String, url: Url) -> Self {
        let (host, port) =
            (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        Self(Parsed { typed, origin: format!("{}://{host}:{port}", url.scheme()).into(), url })
    }

    fn lone_user_name(&self) -> Option<&str> {
        Some(self.0.url.username()).filter(|name| !name.is_empty() && self.0.url.password().is_none())
    }

    /// Scheme, host and port.
    pub fn origin(&self) -> Arc<str> {
        self.0.origin.clone()
    }

    pub fn is_https(&self) -> bool {
        self.0.url.scheme() == "https"
    }

    /// The value of the `Host` header.
    pub fn host(&self) -> &str {
        &self.0.url[Position::BeforeHost..Position::AfterPort]
    }

    /// Host and port, the port written even if it is the default.
    pub fn socket(&self) -> String {
        self.0.origin[self.0.url.scheme().len() + "://".len()..].to_owned()
    }

    /// The `Authorization` value that the URL's credentials stand for.
    pub fn basic_authorization(&self) -> Option<String> {
        let url = &self.0.url;
        if url.username().is_empty() && url.password().is_none() {
            return None;
        }
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        Some(format!("Basic {}", BASE64.encode(&percent_decode_str(&credentials).collect::<Vec<u8>>())))
    }

    /// Or the user name, if that stands alone. It is empty if there is neither.
    pub(crate) fn password(&self) -> String {
        percent_decode_str(self.0.url.password().unwrap_or(self.0.url.username())).decode_utf8_lossy().into()
    }

    /// The path and query to request for a delivery that arrived at `target`.
    pub fn request_target(&self, target: &Target) -> String {
        let (sub_path, query) = target.sub_path_and_query();
        self.join(sub_path, query)
    }

    /// The whole URL that the destination sees, without credentials.
    pub fn called(&self, target: &Target) -> String {
        format!("{}://{}{}", self.0.url.scheme(), self.host(), self.request_target(target))
    }

    /// Like [`Self::called`], but for display: the URL's credentials and secret query parameters are shown masked.
    pub fn shown(&self, target: &Target) -> String {
        let masked = self.masked();
        let origin = &masked[..Position::BeforePath];
        format!("{origin}{}", self.join(target.sub_path(), &target.shown_query()))
    }

    fn join(&self, sub_path: &str, query: &str) -> String {
        let mut joined = self.0.url.path().to_owned();
        let mut segments = sub_path.split('/').skip(1).filter(|segment| !has_dot_segment(segment)).peekable();
        if segments.peek().is_some() && joined.ends_with('/') {
            joined.pop();
        }
        joined.extend(segments.flat_map(|segment| ["/", segment]));
        let queries = [self.0.url.query().unwrap_or_default(), query];
        for (separator, query) in ["?", "&"].into_iter().zip(queries.into_iter().filter(|q| !q.is_empty())) {
            joined.extend([separator, query]);
        }
        joined
    }

    fn masked(&self) -> Url {
        let mut url = self.0.url.clone();
        // These fail only for a URL without a host.
        if url.password().is_some() {
            let _ = url.set_password(Some(MASK));
        } else if self.lone_user_name().is_some() {
            let _ = url.set_username(MASK);
        }
        url
    }
}

/// Whether a server might read this path segment as `.` or `..`. Some decode `%2F`, take `\` for `/` or cut
/// `;parameters` before they resolve dots, so those forms count too.
pub(crate) fn has_dot_segment(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    decoded == "." || decoded.split(['/', '\\']).any(|piece| piece.split(';').next() == Some(".."))
}

impl fmt::Display for DestinationUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.basic_authorization().is_some() { self.masked().fmt(f) } else { self.0.typed.fmt(f) }
    }
}

impl fmt::Debug for DestinationUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.socket())
    }
}

impl Serialize for DestinationUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if hookshelf_base::is_hidden(self) {
            serializer.collect_str(self)
        } else {
            serializer.serialize_str(&self.0.typed)
        }
    }
}

impl<'de> Deserialize<'de> for DestinationUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn joined(url: &str, rest: &str) -> String {
        DestinationUrl::parse(url).unwrap().request_target(&Target(format!("/in/ID{rest}")))
    }

    #[test]
    fn appends_the_sub_path_and_query_as_sent() {
        assert_eq!(joined("http://h/hook", ""), "/hook");
        assert_eq!(joined("http://h/hook/", ""), "/hook/");
        assert_eq!(joined("http://h/hook/", "/a"), "/hook/a");
        assert_eq!(joined("http://h", "/a//b/"), "/a//b/");
        assert_eq!(joined("http://h/hook", "/a%2Fb/c"), "/hook/a%2Fb/c");
        assert_eq!(
            joined("http://h/hook?token=t", "?u=git%40h:r&a=1&a=2"),
            "/hook?token=t&u=git%40h:r&a=1&a=2"
        );
        assert_eq!(joined("http://h/hook?", "?a='"), "/hook?a='");
    }

    #[test]
    fn drops_dot_segments_in_every_spelling() {
        assert_eq!(joined("http://h/hook", "/../%2e%2E/./.%2e/..;x/..%2fa/..\\b/c..d"), "/hook/c..d");
    }

    #[test]
    fn credentials_are_decoded_for_the_app_and_masked_for_people() {
        let url = DestinationUrl::parse("https://u%40x:p%3Aw@h:443/a").unwrap();
        assert_eq!(url.basic_authorization().unwrap(), format!("Basic {}", BASE64.encode(b"u@x:p:w")));
        assert_eq!(url.to_string(), "https://u%40x:***@h/a");
        assert_eq!([url.host(), &url.socket()], ["h", "h:443"]);
        let edited = DestinationUrl::parse("https://u%40x:***@h/b").unwrap();
        assert_eq!(
            edited.clone().unmasked(Some(&url)).unwrap().basic_authorization(),
            url.basic_authorization()
        );
        assert_eq!(edited.unmasked(None), None);
    }

    #[test]
    fn a_key_in_place_of_the_user_name_is_masked_too() {
        for text in ["http://KEY:@h/a", "http://KEY@h/a"] {
            let url = DestinationUrl::parse(text).unwrap();
            assert_eq!([url.to_string(), url.shown(&Target(String::new()))], ["http://***@h/a"; 2]);
            let edited = DestinationUrl::parse("http://***@h/b").unwrap();
            assert_eq!(
                edited.clone().unmasked(Some(&url)).unwrap().basic_authorization(),
                url.basic_authorization()
            );
            assert_eq!(edited.unmasked(Some(&url.without_credentials())), None);
        }
    }

    #[test]
    fn refuses_what_cannot_be_called() {
        for bad in
            ["localhost:4000/x", "ftp://h", "http://", "http://h:99999", "http://h/a b", "http://h#x", ""]
        {
            assert!(DestinationUrl::parse(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #[test]
        fn a_sub_path_never_climbs_out(sub_path in r"(/(\.|%2e|%2E|%2f|%5c|\\|;|a){0,5}){0,6}") {
            let decoded = percent_decode_str(&joined("http://h/hook", &sub_path)).decode_utf8_lossy().into_owned();
            let resolved = Url::parse(&format!("http://h{decoded}")).unwrap();
            prop_assert!(resolved.path() == "/hook" || resolved.path().starts_with("/hook/"), "{resolved}");
        }

        #[test]
        fn text_without_dots_is_kept_whole(sub_path in "(/[a-z%0-1+:@]{0,6}){0,4}", query in "[a-z%=&/?+]{1,12}") {
            let expected = format!("/hook{sub_path}?t=1&{query}");
            prop_assert_eq!(joined("http://h/hook?t=1", &format!("{sub_path}?{query}")), expected);
        }
    }
}
