//! Makes one attempt within its lease. The forwarder and `hookshelf listen` both use it.

use std::time::Duration;

use hookshelf_core::model::{AppResponse, LeaseOutcome};
use hookshelf_core::outbound::{Outbound, SendOptions};
use hookshelf_send::http::Sender;

/// A lease may be only slightly longer than the timeout, so 90% of the timeout is enough to start.
pub(crate) fn lease_needed(timeout: Duration) -> Duration {
    timeout.mul_f64(0.9)
}

/// Nothing is sent if the lease would end too soon, since another forwarder could then send it too. The app's whole
/// response is given if the options ask for it.
pub async fn attempt(
    sender: &Sender,
    outbound: Outbound,
    options: &SendOptions,
    lease_left: Duration,
    timeout: Duration,
) -> (LeaseOutcome, Option<AppResponse>) {
    if lease_left < lease_needed(timeout) {
        return (LeaseOutcome::NotStarted, None);
    }
    // The rest of the lease is left for settling.
    let (report, response) = sender.send_with(outbound, options, timeout.min(lease_left.mul_f64(0.95))).await;
    (LeaseOutcome::Attempted(report), response)
}

#[cfg(test)]
mod tests {
    use hookshelf_core::model::{DestinationUrl, Payload, Target};

    use super::*;

    #[test]
    fn no_attempt_starts_that_its_lease_cannot_cover() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = DestinationUrl::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        let payload = Payload {
            method: "POST".into(),
            target: Target("/in/ID".into()),
            remote_address: None,
            headers: Default::default(),
            body: Default::default(),
        };
        let outbound = Outbound::new(payload, url, "00000000001".parse().unwrap(), 1);
        let outcome = actix_rt::System::new().block_on(async {
            let sender = Sender::new(Default::default());
            attempt(
                &sender,
                outbound,
                &SendOptions::default(),
                Duration::from_secs(8),
                Duration::from_secs(10),
            )
            .await
            .0
        });
        assert!(matches!(outcome, LeaseOutcome::NotStarted));
        assert!(listener.accept().is_err());
    }
}
