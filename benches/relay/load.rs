//! Sends GitHub-signed requests over many connections, each with an event id of its own.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hookshelf_core::model::DeliveryId;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use crate::bodies::Bodies;
use crate::harness::{SECRET, github};
use crate::wire::{read_message, runtime};

const PLACEHOLDER: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy)]
pub(crate) enum Until {
    Elapsed(Duration),
    Sent(usize),
}

pub(crate) struct Load {
    port: u16,
    pub tls: Option<TlsConnector>,
    pub connections: usize,
    requests: Vec<Vec<u8>>,
    /// It is the same in each.
    event_id_at: usize,
}

pub(crate) struct Run {
    pub took: Duration,
    /// Shortest first.
    pub latencies: Vec<Duration>,
    /// The deliveries that hookshelf said it had stored.
    pub acknowledged: Vec<DeliveryId>,
}

impl Run {
    pub(crate) fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.took.as_secs_f64()
    }

    pub(crate) fn percentile_ms(&self, percent: usize) -> f64 {
        self.latencies[self.latencies.len() * percent / 100].as_secs_f64() * 1000.0
    }
}

impl Load {
    /// `path` is the whole path.
    pub(crate) fn new(port: u16, path: &str, bodies: Bodies) -> Self {
        Self::of(port, bodies.make().into_iter().map(|body| (path, body)))
    }

    /// The paths must be equally long.
    pub(crate) fn to_many(port: u16, paths: &[String]) -> Self {
        Self::of(port, paths.iter().map(|path| (path.as_str(), b"{}".to_vec())))
    }

    fn of<'p>(port: u16, requests: impl Iterator<Item = (&'p str, Vec<u8>)>) -> Self {
        let request = |(path, body): (&str, Vec<u8>)| {
            let mut request = github("", SECRET, PLACEHOLDER, body).with("Content-Type", "application/json");
            request.first_line = format!("POST {path} HTTP/1.1");
            request.bytes(port)
        };
        let requests: Vec<Vec<u8>> = requests.map(request).collect();
        Self {
            port,
            tls: None,
            connections: 64,
            event_id_at: memchr::memmem::find(&requests[0], PLACEHOLDER.as_bytes()).unwrap(),
            requests,
        }
    }

    pub(crate) fn run(&self, until: Until) -> Run {
        let started = Instant::now();
        let connections = (0..self.connections).map(|_| self.connection(started, until));
        let answers = runtime().block_on(join_all(connections)).concat();
        let took = started.elapsed();
        let mut latencies: Vec<Duration> = answers.iter().map(|(latency, _)| *latency).collect();
        latencies.sort();
        Run { took, latencies, acknowledged: answers.into_iter().filter_map(|(_, id)| id).collect() }
    }

    async fn connection(&self, started: Instant, until: Until) -> Vec<(Duration, Option<DeliveryId>)> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut stream = match &self.tls {
            Some(tls) => Either::Right(tls.connect("localhost".try_into().unwrap(), stream).await.unwrap()),
            None => Either::Left(stream),
        };
        let (mut request, mut buffer, mut answers) = (Vec::new(), Vec::new(), Vec::new());
        while match until {
            Until::Elapsed(duration) => started.elapsed() < duration,
            Until::Sent(count) => answers.len() < count.div_ceil(self.connections),
        } {
            request.clone_from(&self.requests[rand::random_range(0..self.requests.len())]);
            let event_id = format!("{:032x}", rand::random::<u128>());
            request[self.event_id_at..][..event_id.len()].copy_from_slice(event_id.as_bytes());
            let sent = Instant::now();
            stream.write_all(&request).await.unwrap();
            stream.flush().await.unwrap();
            let delivery = read_message(&mut stream, &mut buffer).await.expect("the server hung up");
            assert!(buffer.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&buffer));
            answers.push((sent.elapsed(), delivery));
        }
        answers
    }
}
