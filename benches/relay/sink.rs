//! A destination that accepts all but [`POISON`], and notes when each delivery came.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use hookshelf_core::model::DeliveryId;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::wire::{read_message, runtime};

type Arrivals = Arc<Mutex<HashMap<DeliveryId, Instant>>>;

/// A body that ends so is refused, with a wait of an hour.
pub(crate) const POISON: &str = r#""poison"}"#;

pub(crate) struct Sink {
    pub url: String,
    arrivals: Arrivals,
    workers: Arc<Workers>,
}

struct Workers {
    free: Semaphore,
    /// The requests that are queued or being worked on, and the most that there have been.
    open: AtomicUsize,
    most_open: AtomicUsize,
}

impl Sink {
    /// Each response comes after `delay`.
    pub(crate) fn start(delay: Duration) -> Self {
        Self::with_workers(delay, Semaphore::MAX_PERMITS)
    }

    pub(crate) fn most_at_once(&self) -> usize {
        self.workers.most_open.load(Ordering::Relaxed)
    }

    /// Further requests wait in a queue.
    pub(crate) fn with_workers(delay: Duration, count: usize) -> Self {
        let workers = Arc::new(Workers { free: Semaphore::new(count), open: 0.into(), most_open: 0.into() });
        let runtime = runtime();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let sink = Self {
            url: format!("http://{}/", listener.local_addr().unwrap()),
            arrivals: Arc::default(),
            workers: workers.clone(),
        };
        let arrivals = sink.arrivals.clone();
        thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(serve(stream, arrivals.clone(), workers.clone(), delay));
                }
            })
        });
        sink
    }

    /// Waits for all these deliveries, and gives the times at which they came.
    pub(crate) fn arrivals_of(&self, ids: &[DeliveryId]) -> Vec<Instant> {
        let mut times = Vec::with_capacity(ids.len());
        let mut progress_at = Instant::now();
        while times.len() < ids.len() {
            assert!(progress_at.elapsed().as_secs() < 60, "{} was never forwarded", ids[times.len()]);
            thread::sleep(Duration::from_millis(10));
            let arrivals = self.arrivals.lock().unwrap();
            for time in ids[times.len()..].iter().map_while(|id| arrivals.get(id)) {
                times.push(*time);
                progress_at = Instant::now();
            }
        }
        times
    }
}

async fn serve(
    mut stream: TcpStream,
    arrivals: Arrivals,
    workers: Arc<Workers>,
    delay: Duration,
) -> Option<()> {
    let mut buffer = Vec::new();
    loop {
        let id = read_message(&mut stream, &mut buffer).await??;
        if buffer.ends_with(POISON.as_bytes()) {
            stream
                .write_all(b"HTTP/1.1 500 No\r\nretry-after: 3600\r\ncontent-length: 0\r\n\r\n")
                .await
                .ok()?;
            continue;
        }
        arrivals.lock().unwrap().insert(id, Instant::now());
        if !delay.is_zero() {
            workers.most_open.fetch_max(workers.open.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
            let _worker = workers.free.acquire().await;
            tokio::time::sleep(delay).await;
            workers.open.fetch_sub(1, Ordering::Relaxed);
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.ok()?;
    }
}
