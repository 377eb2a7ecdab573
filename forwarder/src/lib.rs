//! The forwarder: claims leased forwards from the database, sends them and settles them.
//!
//! One thread talks to the database (`claimer`) and one to the destinations (`Sender`), so a wait
//! for the write lock never delays an attempt, and no transaction is open during one.

mod claimer;
mod client;
mod dial;
mod glance;
mod presence;
mod send;
mod verdict;
mod wire;

use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hookshelf_shared::Stop;
use hookshelf_shared::model::Time;
use hookshelf_shared::outbound::Outbound;
use hookshelf_shared::settings::Settings;
use hookshelf_shared::store::{Database, Outcome, StoreError};

use crate::claimer::{Claimer, Job, News};
pub use crate::client::Client;
pub use crate::send::Sender;

/// Forwards until `stop` is requested and the attempts in flight are settled. Calls `ready` once
/// nothing is left that could keep it from starting.
pub fn run(
    settings: &Settings,
    database: &Database,
    stop: &Stop,
    ready: impl FnOnce(),
) -> Result<(), StoreError> {
    let (jobs, mut claimed) = tokio::sync::mpsc::unbounded_channel::<Job>();
    let (news, for_claimer) = mpsc::channel();
    let claimer = Claimer::open(settings, database, news.clone())?;
    let timeout = settings.forward_timeout;
    thread::scope(|scope| {
        let claiming = scope.spawn(move || claimer.run(&jobs, &for_claimer, stop));
        actix_rt::System::new().block_on(async move {
            let sender = Rc::new(Sender::new(settings.egress.clone()));
            ready();
            while let Some(Job { claim, outbound }) = claimed.recv().await {
                let (sender, news) = (sender.clone(), news.clone());
                actix_rt::spawn(async move {
                    let outcome = attempt(&sender, outbound, claim.until.since(Time::now()), timeout).await;
                    let _ = news.send(News::Ended(Box::new((claim, outcome))));
                });
            }
        });
        claiming.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Sends, unless too little of the lease is left: another forwarder could then be sending too.
pub async fn attempt(
    sender: &Sender,
    outbound: Outbound,
    lease_left: Duration,
    timeout: Duration,
) -> Outcome {
    // A lease may be only just longer than the timeout, so a little is forgiven and taken off the attempt,
    // along with time to settle it.
    if lease_left < timeout.mul_f64(0.9) {
        return Outcome::NotStarted;
    }
    Outcome::Attempted(sender.send(outbound, timeout.min(lease_left.mul_f64(0.95))).await)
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
