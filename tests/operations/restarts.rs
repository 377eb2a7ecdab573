//! Restarts that fail no request.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::scope;
use std::time::Duration;

use crate::harness::*;

#[test]
fn a_draining_receiver_is_not_ready_and_still_takes_every_request() {
    let rig = Rig::with(0, &[("DRAIN_MS", "600000")]);
    let endpoint = rig.endpoint(json!({}));
    rig.get("/readyz").expect(200);
    rig.receiver.signal(Signal::TERM);
    until("it is not ready", || rig.get("/readyz").status() == 503);
    let response = rig.send(&inbound(&endpoint));
    assert_eq!((response.status(), response.header("connection")), (200, Some("close".into())));
    rig.get("/healthz").expect(200);
    assert_eq!(rig.counts(&endpoint)["captured"], 1);

    let mut brief = Rig::with(0, &[("DRAIN_MS", "100")]);
    brief.receiver.signal(Signal::TERM);
    assert!(brief.receiver.exit().success());
}

#[test]
fn a_request_whose_headers_have_begun_at_the_stop_is_stored() {
    let mut rig = Rig::with(0, &[]);
    let request = inbound(&rig.endpoint(json!({}))).body("a").bytes(rig.port);
    let mut connection = Connection::open(rig.port);
    connection.send(&Message::request("GET", "/healthz")).unwrap().expect(200);
    connection.write(&request[..20]);
    rig.receiver.signal(Signal::TERM);
    until("the port to close", || Connection::try_open(rig.port).is_none());
    connection.write(&request[20..]);
    connection.answer().unwrap().expect(200);
    assert!(rig.receiver.exit().success());
}

#[test]
fn an_idle_connection_stays_open_for_the_keep_alive_time() {
    let [short, usual] = [&[("KEEP_ALIVE_SECONDS", "7")][..], &[]].map(|settings| Rig::with(0, settings));
    let [mut kept, mut closed] = [&usual, &short].map(|rig| Connection::open(rig.port));
    let health = Message::request("GET", "/healthz");
    [&mut kept, &mut closed].into_iter().for_each(|connection| drop(connection.send(&health).unwrap()));
    assert!(closed.answer().is_none());
    kept.send(&health).unwrap().expect(200);
}

/// Starts a receiver as systemd does, with the socket as descriptor 3.
fn activate(scratch: &Scratch, socket: &TcpListener) -> Process {
    let (receiver, mut command) = (scratch.command(&[]), Command::new("/bin/sh"));
    command
        .args(["-c", r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" receiver 3<&0 </dev/null"#])
        .arg(&scratch.program);
    command.env_clear().envs(receiver.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(scratch.folder.path()).stdin(OwnedFd::from(socket.try_clone().unwrap()));
    Process::spawn(command)
}

#[test]
fn on_an_inherited_socket_restarts_fail_no_request() {
    let (scratch, socket) = (Scratch::new(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut receiver, port) = (activate(&scratch, &socket), socket.local_addr().unwrap().port());
    assert_eq!(receiver.port(LISTENING), port);
    let mut rig = Rig { receiver, forwarders: Vec::new(), port, scratch, token: None };
    let (endpoint, is_over) = (rig.endpoint(json!({})), AtomicBool::new(false));
    let send_steadily = |keeps_alive: bool| {
        let (mut sent, mut connection) = (0, Connection::open(port));
        while !is_over.load(Ordering::Relaxed) {
            let response = connection.send(&inbound(&endpoint)).expect("a request got no response");
            response.expect(200);
            if !keeps_alive || response.header("connection").is_some_and(|value| value == "close") {
                connection = Connection::open(port);
            }
            sent += 1;
            std::thread::sleep(Duration::from_millis(2));
        }
        sent
    };
    let sent: i64 = scope(|scope| {
        let senders =
            [true, true, false, false].map(|keeps_alive| scope.spawn(move || send_steadily(keeps_alive)));
        for _ in 0..5 {
            rig.receiver.signal(Signal::TERM);
            assert!(rig.receiver.exit().success());
            rig.receiver = activate(&rig.scratch, &socket);
            rig.receiver.line(LISTENING);
        }
        is_over.store(true, Ordering::Relaxed);
        senders.map(|sender| sender.join().unwrap()).iter().sum()
    });
    assert_eq!(rig.counts(&endpoint)["captured"], sent);
}
