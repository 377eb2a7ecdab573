//! Which addresses the server may connect to, and through which proxy.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

#[derive(Clone, Debug, Default)]
pub struct Egress {
    pub(super) deny: Vec<IpNet>,
    pub(super) allow: Vec<IpNet>,
    /// Whether the user has denied anything beyond the default.
    pub is_strict: bool,
    pub proxies: super::Proxies,
}

/// A word, a CIDR or one address.
pub(super) fn parse_networks(text: &str) -> Option<Vec<IpNet>> {
    let networks: &[&str] = match text.to_ascii_lowercase().as_str() {
        "none" => &[],
        "link-local" => &["169.254.0.0/16", "fe80::/10"],
        "loopback" => &["127.0.0.0/8", "::1/128"],
        "private" => &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"],
        _ => &[text],
    };
    networks.iter().map(|text| hookshelf_core::model::parse_network(text)).collect()
}

impl Egress {
    /// It permits every address.
    pub fn through(proxies: super::Proxies) -> Self {
        Self { proxies, ..Self::default() }
    }

    /// The same proxy, for an address that the operator chose.
    pub fn without_rules(&self) -> Self {
        Self::through(self.proxies.clone())
    }

    pub fn permits(&self, address: IpAddr) -> bool {
        let forms = [address, reached(address)];
        let covers = |networks: &[IpNet]| {
            networks.iter().any(|network| forms.iter().any(|form| network.contains(form)))
        };
        covers(&self.allow) || !covers(&self.deny)
    }
}

/// Where a connection to `address` ends up.
fn reached(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        // NAT64 passes it on to the IPv4 address in its last bits.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        canonical => canonical,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_is_judged_alike_and_allow_wins() {
        let networks = |list: &[&str]| list.iter().flat_map(|text| parse_networks(text).unwrap()).collect();
        let egress = Egress {
            deny: networks(&["link-local", "Loopback", "private", "none"]),
            allow: networks(&["10.1.0.0/16", "fd00::7"]),
            ..Default::default()
        };
        for denied in [
            "169.254.1.1",
            "::ffff:169.254.1.1",
            "64:ff9b::a9fe:101",
            "fe80::1",
            "127.9.9.9",
            "0.0.0.0",
            "::ffff:0.0.0.0",
            "::",
            "::1",
            "10.2.0.1",
            "172.31.0.1",
            "fd00::8",
        ] {
            assert!(!egress.permits(denied.parse().unwrap()), "{denied}");
        }
        for permitted in ["192.0.2.1", "172.32.0.1", "2001:db8::1", "10.1.2.3", "::ffff:10.1.2.3", "fd00::7"]
        {
            assert!(egress.permits(permitted.parse().unwrap()), "{permitted}");
        }
        assert_eq!(["lan", "10.0.0.0/33"].map(parse_networks), [None, None]);
    }
}
