//! A TCP relay that makes a local server look like one on another host.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

const ADDED: Duration = Duration::from_millis(1);

/// The URL must have a user, a host and a port.
pub(crate) fn url_through_relay(url: &str) -> String {
    let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relayed = url.replace(&server, &listener.local_addr().unwrap().to_string());
    spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server).unwrap();
            [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            let (mut from_server, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            spawn(move || std::io::copy(&mut from_server, &mut to_client));
            pass_on_later(client, server);
        }
    });
    relayed
}

/// Reading goes on during the delay, as it would on a wire.
fn pass_on_later(mut from: TcpStream, mut to: TcpStream) {
    let (sender, pieces) = channel::<(Instant, Vec<u8>)>();
    spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + ADDED, buffer[..length].into()));
        }
    });
    spawn(move || {
        for (due_at, piece) in pieces {
            sleep(due_at.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&piece);
        }
        to.shutdown(Shutdown::Both)
    });
}
