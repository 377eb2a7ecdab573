//! Verified, deduplicated and synced ingest, against a peer that stores nothing and a bare handler.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use actix_web::{App, HttpServer, web};

use crate::bodies::Bodies;
use crate::harness::*;
use crate::load::{Load, Until};
use crate::relay::{Relay, SPAN};
use crate::report::{Samples, rounds};
use crate::subject::Subject;

pub(crate) fn serve_bare() {
    let server = HttpServer::new(|| App::new().default_service(web::to(async |_: web::Bytes| "ok")));
    let server = server.bind("127.0.0.1:0").unwrap();
    println!("{LISTENING}{}", server.addrs()[0]);
    actix_web::rt::System::new().block_on(server.run()).unwrap();
}

/// Debian's `webhook`.
struct Peer {
    process: Child,
    port: u16,
    _scratch: Scratch,
}

impl Peer {
    fn start() -> Option<Self> {
        let signature = json!({
            "type": "payload-hmac-sha256",
            "secret": SECRET,
            "parameter": { "source": "header", "name": "X-Hub-Signature-256" },
        });
        // The second rule never holds, so it responds with 200 after the check and starts no command. A
        // wrong signature gets 500.
        let never = json!({
            "type": "value",
            "value": "never",
            "parameter": { "source": "header", "name": "X-GitHub-Event" },
        });
        let hook = json!({
            "id": "github",
            "execute-command": "true",
            "trigger-rule": { "and": [{ "match": signature }, { "match": never }] },
        });
        let scratch = Scratch::on_sqlite(&[]);
        std::fs::write(scratch.path("hooks.json"), json!([hook]).to_string()).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("webhook");
        command
            .args(["-ip", "127.0.0.1", "-port", &port.to_string(), "-hooks"])
            .arg(scratch.path("hooks.json"));
        let process = command.stderr(Stdio::null()).spawn().ok()?;
        let mut forged = github("", "wrong", "1", "{}");
        forged.first_line = "POST /hooks/github HTTP/1.1".into();
        assert_eq!(
            eventually("the peer", || Connection::try_open(port)).send(&forged).unwrap().status(),
            500
        );
        Some(Self { process, port, _scratch: scratch })
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(crate) fn against_peers() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--bare");
    let mut bare = Process::spawn(command);
    let (bare_port, peer) = (bare.port(LISTENING), Peer::start());
    for (label, bodies) in [
        ("realistic bodies", Bodies::Realistic),
        ("1 KiB", Bodies::SMALL),
        ("random bytes", Bodies::Random(8192)),
    ] {
        println!(" {label}: {}", bodies.description());
        let mut samples = Samples::default();
        for (_, subject) in rounds() {
            if *subject == Subject::ThisBuild {
                samples.add(subject, "bare actix", Load::new(bare_port, "/", bodies).run(SPAN).rate());
                if let Some(peer) = &peer {
                    samples.add(
                        subject,
                        "webhook",
                        Load::new(peer.port, "/hooks/github", bodies).run(SPAN).rate(),
                    );
                }
            }
            let mut relay = Relay::new(subject);
            relay.ingest(bodies, Until::Sent(2000));
            let size_before = relay.database_bytes();
            let run = relay.ingest(bodies, SPAN);
            samples.add(subject, "ingest/s", run.rate());
            samples.add(subject, "p50 ms", run.percentile_ms(50));
            samples.add(subject, "p99 ms", run.percentile_ms(99));
            let stored = run.acknowledged.len() as f64;
            samples.add(subject, "bytes on disk, each", (relay.database_bytes() - size_before) / stored);
            relay.drain(1, Some(256));
        }
        ["ingest/s", "p50 ms", "p99 ms", "bytes on disk, each"]
            .into_iter()
            .for_each(|name| samples.print(name));
        samples.print_ratio("ingest/s", "bare actix");
        match peer {
            Some(_) => samples.print_ratio("ingest/s", "webhook"),
            None => println!("  NOT MEASURED against the peer: install Debian's webhook"),
        }
    }
}
