//! Stops a receiver without failing a request: first it drains, then it stops accepting, and then it waits for
//! the requests that have begun.

use std::time::Duration;

use actix_server::ServerHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::connection;
use crate::state::State;

/// How long requests in flight get to finish. Their bodies are cut off before that.
const GRACE: Duration = Duration::from_secs(15);
/// How long to keep serving connections that look idle, since a client may be about to send on one. A client in steady
/// use gets a response with `Connection: close` within this time.
const LINGER: Duration = Duration::from_secs(1);
/// Lets a connection that was just accepted reach its worker, and the last responses their sockets.
const HANDOVER_DELAY: Duration = Duration::from_millis(50);

pub(crate) struct ListeningSocket {
    pub server: ServerHandle,
    /// Its socket is systemd's, and stays open: new connections wait there for the next receiver.
    pub is_inherited: bool,
}

pub(crate) async fn finish_requests(state: &State, listeners: &[ListeningSocket]) {
    state.stop.request();
    // These futures are not awaited, because actix would also wait for idle connections, and checks only once a second.
    // An inherited socket is paused, because stopping would drop a connection that is on its way to a worker.
    for ListeningSocket { server, is_inherited } in listeners {
        if *is_inherited { drop(server.pause()) } else { drop(server.stop(true)) }
    }
    sleep(HANDOVER_DELAY).await;
    let stopped_at = Instant::now();
    let may_get_request = || {
        let has_begun =
            connection::has_unfinished_headers() && stopped_at.elapsed() < connection::HEADERS_TIMEOUT;
        has_begun || (connection::is_any_open() && stopped_at.elapsed() < LINGER)
    };
    let finished = async {
        while may_get_request() || !state.in_flight.is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let _ = timeout(GRACE, finished).await;
    sleep(HANDOVER_DELAY).await;
}
