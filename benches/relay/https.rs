//! What TLS costs ingest, on connections that are kept alive.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rustls::{ClientConfig, RootCertStore};

use crate::bodies::Bodies;
use crate::load::{Load, Until};
use crate::relay::{Relay, SPAN};
use crate::report::{Samples, own_rounds};

pub(crate) fn cost() {
    let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(own.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "it is the provider that hookshelf has")]
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = Arc::new(
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    );
    let mut samples = Samples::default();
    for subject in own_rounds() {
        let (mut scratch, port) =
            (subject.scratch(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        std::fs::write(scratch.path("both.pem"), own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
        for (name, value) in [
            ("TLS_CERT_FILE", "both.pem"),
            ("TLS_KEY_FILE", "both.pem"),
            ("HTTPS_HOST", "127.0.0.1"),
            ("HTTPS_PORT", &port.to_string()),
        ] {
            scratch.set(name, value);
        }
        let relay = Relay::on(subject, scratch, Duration::ZERO);
        for (name, port, tls) in
            [("ingest/s", relay.rig.port, None), ("ingest/s over TLS", port, Some(config.clone().into()))]
        {
            let mut load = Load::new(port, &format!("/in/{}", relay.endpoint), Bodies::Realistic);
            load.tls = tls;
            load.run(Until::Sent(2000));
            samples.add(subject, name, load.run(SPAN).rate());
        }
    }
    samples.print_ratio("ingest/s over TLS", "ingest/s");
}
