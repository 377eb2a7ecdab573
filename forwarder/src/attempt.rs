//! Makes one attempt within its lease. The forwarder and `hookshelf listen` both use it.

use std::time::Duration;

use hookshelf_shared::http::Sender;
use hookshelf_shared::model::{AppResponse, Outcome};
use hookshelf_shared::outbound::{Outbound, SendOptions};

/// Makes one attempt. Nothing is sent if the lease would end too soon, since another forwarder could then send it too.
pub async fn attempt(
    sender: &Sender,
    outbound: Outbound,
    lease_left: Duration,
    timeout: Duration,
) -> Outcome {
    attempt_with(sender, outbound, &SendOptions::default(), lease_left, timeout).await.0
}

/// Like [`attempt`], with a destination's options. It also returns the app's whole response if the options ask for it.
pub async fn attempt_with(
    sender: &Sender,
    outbound: Outbound,
    options: &SendOptions,
    lease_left: Duration,
    timeout: Duration,
) -> (Outcome, Option<AppResponse>) {
    // A lease may be only slightly longer than the timeout, so 90% of the timeout is enough to start. The attempt is
    // then limited to 95% of what is left of the lease, which leaves time to settle it.
    if lease_left < timeout.mul_f64(0.9) {
        return (Outcome::NotStarted, None);
    }
    let (report, response) = sender.send_with(outbound, options, timeout.min(lease_left.mul_f64(0.95))).await;
    (Outcome::Attempted(report), response)
}

#[cfg(test)]
mod tests {
    use hookshelf_shared::model::{DestinationUrl, Payload, Target};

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
            attempt(&sender, outbound, Duration::from_secs(8), Duration::from_secs(10)).await
        });
        assert!(matches!(outcome, Outcome::NotStarted));
        assert!(listener.accept().is_err());
    }
}
