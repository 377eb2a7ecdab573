//! Keeps the machine's other users out of a server that has no token. Loopback is open to all of them.

use std::io;
use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use hookshelf_process::settings::Settings;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::connection::Client;
use crate::error::ApiError;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
const REQUEST_BYTES: u32 = 72;
/// Where `idiag_uid` and `idiag_inode` stand in the kernel's reply.
const USER_AT: usize = 80;
const INODE_AT: usize = 84;

pub(super) fn check(settings: &Settings, request: &HttpRequest) -> Result<(), ApiError> {
    let client = Client::of(request);
    if settings.no_auth || !settings.allowed_hosts.is_empty() || client.is_own_user().get() {
        return Ok(());
    }
    let user = request.peer_addr().zip(client.local_address()).and_then(|(peer, local)| {
        user_of(peer, local)
            .inspect_err(|error| log::warn!("cannot ask which user is calling: {error}"))
            .ok()?
    });
    if user.is_some_and(|user| user == 0 || user == rustix::process::geteuid().as_raw()) {
        client.is_own_user().set(true);
        return Ok(());
    }
    let message = "Without a token, only the user that runs hookshelf may use the dashboard and the API. Set \
                   HOOKSHELF_ADMIN_TOKEN, or HOOKSHELF_NO_AUTH=true to let in every user of this machine.";
    Err(ApiError::new(StatusCode::FORBIDDEN, "other_user", message))
}

/// Asks the kernel who owns the socket at the other end, as in sock_diag(7). Reading `/proc/net/tcp` would take time in
/// proportion to all the machine's sockets.
fn user_of(peer: SocketAddr, local: SocketAddr) -> io::Result<Option<u32>> {
    let [from, to] = [peer, local].map(|end| match end.ip().to_canonical() {
        IpAddr::V4(address) => [&address.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(address) => address.octets().into(),
    });
    let family = if peer.ip().to_canonical().is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let header = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
    ];
    let any_state = [family.as_raw() as u8, IPPROTO_TCP, 0, 0, 0xff, 0xff, 0xff, 0xff];
    let (any_interface, any_cookie) = ([0; 4], [0xff; 8]);
    let socket_id = [
        &peer.port().to_be_bytes()[..],
        &local.port().to_be_bytes(),
        &from,
        &to,
        &any_interface,
        &any_cookie,
    ];

    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    rustix::net::send(
        &kernel,
        &[header.concat(), any_state.into(), socket_id.concat()].concat(),
        SendFlags::empty(),
    )?;
    let mut reply = [0; 256];
    rustix::net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;

    let number_at = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| reply[at + byte]));
    // A socket that its owner has closed has no inode, and is said to be root's.
    let is_found = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() && number_at(INODE_AT) != 0;
    Ok(is_found.then(|| number_at(USER_AT)))
}
