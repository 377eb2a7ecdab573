//! Sends GitHub-signed requests over many connections, each with an event id of its own.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hookshelf_shared::model::DeliveryId;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::harness::{SECRET, github};
use crate::wire::{read_message, runtime};

const CONNECTIONS: usize = 64;
const PLACEHOLDER: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Sent(usize),
}

pub struct Load {
    port: u16,
    request: Vec<u8>,
    event_id_at: usize,
}

pub struct Run {
    pub took: Duration,
    /// Shortest first.
    pub latencies: Vec<Duration>,
    /// The deliveries that hookshelf said it had stored.
    pub acknowledged: Vec<DeliveryId>,
}

impl Run {
    pub fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.took.as_secs_f64()
    }

    pub fn percentile_ms(&self, percent: usize) -> f64 {
        self.latencies[self.latencies.len() * percent / 100].as_secs_f64() * 1000.0
    }
}

impl Load {
    /// `path` is the whole path, and the body is `size` bytes of JSON.
    pub fn new(port: u16, path: &str, size: usize) -> Self {
        let mut body = String::from("{");
        while body.len() + 64 < size {
            body += &format!(r#""field_{}":"{:032x}","#, body.len(), rand::random::<u128>());
        }
        body += &format!(r#""rest":"{}"}}"#, "x".repeat(size - body.len() - 10));
        let mut request = github("", SECRET, PLACEHOLDER, body).with("Content-Type", "application/json");
        request.first_line = format!("POST {path} HTTP/1.1");
        let request = request.bytes(port);
        let event_id_at = request.windows(PLACEHOLDER.len()).position(|at| at == PLACEHOLDER.as_bytes());
        Self { port, event_id_at: event_id_at.unwrap(), request }
    }

    pub fn run(&self, until: Until) -> Run {
        let started = Instant::now();
        let connections = (0..CONNECTIONS).map(|_| self.connection(started, until));
        let answers = runtime().block_on(join_all(connections)).concat();
        let took = started.elapsed();
        let mut latencies: Vec<Duration> = answers.iter().map(|(latency, _)| *latency).collect();
        latencies.sort();
        Run { took, latencies, acknowledged: answers.into_iter().filter_map(|(_, id)| id).collect() }
    }

    async fn connection(&self, started: Instant, until: Until) -> Vec<(Duration, Option<DeliveryId>)> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (mut request, mut buffer, mut answers) = (self.request.clone(), Vec::new(), Vec::new());
        while match until {
            Until::Elapsed(duration) => started.elapsed() < duration,
            Until::Sent(count) => answers.len() < count.div_ceil(CONNECTIONS),
        } {
            let event_id = format!("{:032x}", rand::random::<u128>());
            request[self.event_id_at..][..event_id.len()].copy_from_slice(event_id.as_bytes());
            let sent = Instant::now();
            stream.write_all(&request).await.unwrap();
            let delivery = read_message(&mut stream, &mut buffer).await.expect("the server hung up");
            assert!(buffer.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&buffer));
            answers.push((sent.elapsed(), delivery));
        }
        answers
    }
}
