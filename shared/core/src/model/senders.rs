//! Who may send to an endpoint: from which addresses, and from which web pages.

use std::net::IpAddr;

use hookshelf_base::Invalid;
use ipnet::IpNet;
use url::Url;

const MOST_NETWORKS: usize = 1000;
const MOST_ORIGINS: usize = 100;

/// A CIDR, or one address.
pub fn parse_network(text: &str) -> Option<IpNet> {
    text.trim().parse().ok().or_else(|| Some(text.trim().parse::<IpAddr>().ok()?.to_canonical().into()))
}

/// The networks that may send to an endpoint, serialized as a list of CIDRs. An empty list lets anyone in.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct AllowedAddresses(Vec<IpNet>);

impl AllowedAddresses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a request from this address is allowed. A sample has no address, and is always allowed.
    pub fn admit(&self, address: Option<&str>) -> bool {
        let is_listed = |address: IpAddr| self.0.iter().any(|network| network.contains(&address));
        self.is_empty() || address.is_none_or(|address| address.parse().is_ok_and(is_listed))
    }
}

impl TryFrom<Vec<String>> for AllowedAddresses {
    type Error = String;

    fn try_from(entries: Vec<String>) -> Result<Self, String> {
        if entries.len() > MOST_NETWORKS {
            return Err(format!("give at most {MOST_NETWORKS}"));
        }
        let parse = |text: &String| {
            let shown = &text[..text.floor_char_boundary(100)];
            parse_network(text)
                .ok_or_else(|| format!("{shown:?} is not an address or a CIDR, such as 192.0.2.0/24"))
        };
        entries.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl From<AllowedAddresses> for Vec<String> {
    fn from(addresses: AllowedAddresses) -> Self {
        addresses.0.iter().map(IpNet::to_string).collect()
    }
}

/// Checks each entry, and rewrites it in the form that a browser sends in the `Origin` header.
pub(crate) fn normalized_origins(entries: &[String]) -> Result<Vec<String>, Invalid> {
    if entries.len() > MOST_ORIGINS {
        return Err(Invalid::new("allowedOrigins", format!("give at most {MOST_ORIGINS}")));
    }
    let normalize = |text: &str| {
        let url = Url::parse(text).ok().filter(|_| text.len() <= 300 && !text.contains('*'))?;
        let origin = url.origin().ascii_serialization();
        (url.as_str() == format!("{origin}/")).then_some(origin)
    };
    let origins =
        entries.iter().map(|text| if text.trim() == "*" { Some("*".into()) } else { normalize(text) });
    let problem = "each must be * or an origin with no path, such as https://app.example.com";
    origins.collect::<Option<_>>().ok_or_else(|| Invalid::new("allowedOrigins", problem))
}
