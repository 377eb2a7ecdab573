//! Measures hookshelf against a bare actix handler in the same run.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/harness/mod.rs"]
mod harness;
mod load;
mod sink;
mod wire;

use std::process::Command;
use std::time::Duration;

use actix_web::{App, HttpServer, web};
use harness::*;
use load::{Load, Until};
use sink::Sink;

fn main() {
    if std::env::args().any(|arg| arg == "--bare") {
        let server = HttpServer::new(|| App::new().default_service(web::to(async |_: web::Bytes| "ok")));
        let server = server.bind("127.0.0.1:0").unwrap();
        println!("{LISTENING}{}", server.addrs()[0]);
        return actix_web::rt::System::new().block_on(server.run()).unwrap();
    }
    let span = Until::Elapsed(Duration::from_secs(3));
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--bare");
    let mut bare = Process::spawn(command);
    let ceiling = Load::new(bare.port(LISTENING), "/", 1024).run(span);

    let (mut rig, sink) = (Rig::with(0, &[]), Sink::start(Duration::ZERO));
    let endpoint = rig.endpoint(json!({ "provider": "github", "secret": SECRET, "forwardUrl": sink.url }));
    let load = Load::new(rig.port, &format!("/in/{endpoint}"), 1024);
    load.run(Until::Sent(1000));
    let ingest = load.run(span);
    rig.add_forwarder();
    sink.arrivals_of(&ingest.acknowledged);
    println!(
        "ingest: {:.0}/s, p99 {:.1} ms, {:.2} × bare actix",
        ingest.rate(),
        ingest.percentile_ms(99),
        ingest.rate() / ceiling.rate()
    );
}
