//! Opens the listeners, and serves until it is told to stop.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_http::error::{DispatchError, ParseError};
use actix_http::{ConnectionType, HttpService};
use actix_server::Server;
use actix_service::{ServiceFactoryExt, fn_service, map_config};
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{AppConfig, ServiceRequest, ServiceResponse};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{App, rt};
use futures_util::future::OptionFuture;
use hookshelf_process::Stop;
use hookshelf_process::settings::{Address, Settings};
use hookshelf_store::{Database, StoreError};
use include_dir::Dir;
use tokio::net::TcpStream;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use crate::connection::{ActiveRequest, Client, Connection, HEADERS_TIMEOUT};
use crate::dashboard::Dashboard;
use crate::presence::Presence;
use crate::shutdown::{self, ListeningSocket};
use crate::spool::{Drain, Spool};
use crate::state::{InFlightGuard, Listening, State, WaitingSenders};
use crate::{alerts, api, housekeeping, https, ingest};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot listen on {address}: {cause}. Free the port, or set HOOKSHELF_{prefix}PORT or HOOKSHELF_{prefix}HOST"
    )]
    Listen { address: Address, prefix: &'static str, cause: io::Error },
    #[error(
        "this user may not listen on port {0}. Run hookshelf as a systemd service, or allow it with `sudo setcap \
         cap_net_bind_service=+ep \"$(command -v hookshelf)\"`"
    )]
    PrivilegedPort(u16),
    #[error(
        "give the socket unit a ListenStream for the dashboard, then one for ingest, and no other but the HTTPS port's"
    )]
    TooManySockets,
    #[error("{0}")]
    Certificate(String),
    #[error("HOOKSHELF_PUBLIC_DIR must be a folder that holds the dashboard's index.html")]
    NoDashboard,
    #[error(
        "{0} is not a loopback address, and without a token whoever reaches it would be admin. Set \
         HOOKSHELF_ADMIN_TOKEN. To expose only /in, set HOOKSHELF_INGEST_HOST and HOOKSHELF_INGEST_PORT instead. If \
         something else guards the port, set HOOKSHELF_NO_AUTH=true"
    )]
    OpenToAll(String),
    #[error(
        "the database has named tokens, and without a token everyone would be admin. Set HOOKSHELF_ADMIN_TOKEN"
    )]
    TokensWithoutAdmin,
    #[error("cannot open the spool {} (HOOKSHELF_SPOOL_PATH): {cause}", .path.display())]
    Spool { path: PathBuf, cause: StoreError },
    #[error(
        "the spool (HOOKSHELF_SPOOL_PATH) holds requests for another database. Start with that database, so that they \
         are stored, or name another file"
    )]
    ForeignSpool,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Serves until `stop` is requested. `public` holds the dashboard. Calls `ready` once requests are taken.
///
/// `sockets` are open already, and take the place of the addresses in the settings. The first is the main socket, and
/// the second, if any, is for ingest. One that has the HTTPS port is for that, wherever it stands.
pub fn run(
    mut sockets: Vec<TcpListener>,
    settings: &Settings,
    database: &Database,
    public: &'static Dir<'static>,
    stop: &Stop,
    ready: impl FnOnce(&Listening),
) -> Result<(), Error> {
    let dashboard = Dashboard::choose(settings, public).ok_or(Error::NoDashboard)?;
    let spool = settings.spool_path.clone().map(|path| {
        Spool::open(&path, settings.spool_max_bytes, database).map_err(|cause| Error::Spool { path, cause })
    });
    let state = Data::new(State::open(settings, database, spool.transpose()?, stop)?);
    let https = settings.https.as_ref().map(|https| {
        let inherited =
            sockets.extract_if(.., |it| it.local_addr().is_ok_and(|it| it.port() == https.port)).next();
        let address = || Address { host: https.host.clone().unwrap_or_else(all_addresses), port: https.port };
        (inherited.map_or_else(|| Socket::At(address()), Socket::Inherited), https.source.clone())
    });
    if sockets.len() > 2 {
        return Err(Error::TooManySockets);
    }
    let mut sockets = sockets.into_iter().map(Socket::Inherited);
    let main_socket = sockets.next().unwrap_or(Socket::At(settings.listen.clone()));
    let ingest_socket = sockets.next().or(settings.ingest_listen.clone().map(Socket::At));
    if settings.admin_token.is_none() && !settings.no_auth {
        main_socket.check_loopback()?;
    }
    let result = rt::System::new().block_on(async {
        if settings.admin_token.is_none() {
            check_no_tokens(&state, stop).await?;
        }
        let mut spool_drain = state.spool.as_ref().map(|spool| Drain::new(&state, spool));
        if let Some(drain) = &mut spool_drain {
            drain.check().await.map_err(|_| Error::ForeignSpool)?;
        }
        let admin = move |config: &mut ServiceConfig| api::admin_and_open(config, &dashboard);
        let mut listeners = Vec::new();
        if let Some(((socket, source), certificates)) = https.zip(state.certificates.as_ref()) {
            let tls = https::start(&state, certificates, source).await.map_err(Error::Certificate)?;
            let (admin, has_token) = (admin.clone(), settings.admin_token.is_some());
            let routes = move |config: &mut ServiceConfig| {
                if has_token { admin(config) } else { api::health_only(config) }
            };
            let (address, listener) = listen(&state, socket, "HTTPS_", Some(tls), routes)?;
            log::info!("listening on https://{address}");
            listeners.push(listener);
        }
        let (main, listener) = listen(&state, main_socket, "", None, admin)?;
        let (ingest, ingest_listener) = ingest_socket
            .map(|socket| listen(&state, socket, "INGEST_", None, api::health_only))
            .transpose()?
            .unzip();
        listeners.extend([listener].into_iter().chain(ingest_listener));
        let listening = state.listening.get_or_init(|| Listening { main, ingest });
        rt::spawn(alerts::run(state.clone()));
        rt::spawn(alerts::watch_receiver(state.clone()));
        rt::spawn(WaitingSenders::serve(state.clone()));
        rt::spawn(housekeeping::run(state.clone()));
        let presence = Presence::start(&state).await;
        rt::spawn(crate::catch_up::keep_up(state.clone()));
        ready(listening);

        let drained = async {
            stop.requested().await;
            sleep(settings.drain).await;
        };
        let result = tokio::select! {
            () = drained => Ok(()),
            error = state.db.commits.fatal_error() => Err(error.into()),
            Some(_) = OptionFuture::from(spool_drain.map(Drain::run)) => Err(Error::ForeignSpool),
            never = presence.keep_reporting() => match never {},
        };
        stop.request();
        tokio::join!(shutdown::finish_requests(&state, &listeners), presence.leave());
        presence.close_spool().await;
        result
    });
    state.db.close();
    state.tracer.iter().for_each(|tracer| tracer.close());
    result
}

/// `::` takes IPv4 too, but some hosts have IPv6 turned off.
fn all_addresses() -> String {
    if TcpListener::bind("[::]:0").is_ok() { "::" } else { "0.0.0.0" }.into()
}

enum Socket {
    At(Address),
    Inherited(TcpListener),
}

impl Socket {
    /// An address that does not resolve passes here, and fails when it is bound.
    fn check_loopback(&self) -> Result<(), Error> {
        let address = match self {
            Self::At(Address { host, port }) => (host.as_str(), *port)
                .to_socket_addrs()
                .into_iter()
                .flatten()
                .find(|it| !it.ip().to_canonical().is_loopback()),
            Self::Inherited(socket) => {
                socket.local_addr().ok().filter(|it| !it.ip().to_canonical().is_loopback())
            }
        };
        address.map_or(Ok(()), |address| Err(Error::OpenToAll(address.ip().to_string())))
    }
}

/// A team that has tokens must not lose its sign-in to a missing variable. If the database cannot be read yet, the
/// check goes on in the background, and the admin side is closed meanwhile.
async fn check_no_tokens(state: &Data<State>, stop: &Stop) -> Result<(), Error> {
    match state.has_named_tokens().await {
        Ok(true) => return Err(Error::TokensWithoutAdmin),
        Ok(false) => {}
        Err(_) => {
            let (state, stop) = (state.clone(), stop.clone());
            rt::spawn(async move {
                loop {
                    match state.has_named_tokens().await {
                        Ok(true) => break stop.request(),
                        Ok(false) => return,
                        Err(_) => sleep(Duration::from_millis(100)).await,
                    }
                }
                log::error!("{}", Error::TokensWithoutAdmin);
            });
        }
    }
    Ok(())
}

fn listen(
    state: &Data<State>,
    socket: Socket,
    prefix: &'static str,
    tls: Option<TlsAcceptor>,
    routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
) -> Result<(Address, ListeningSocket), Error> {
    let state = state.clone();
    // Assembled from actix-web's parts, since its `HttpServer` cannot wrap a connection.
    let service = move || {
        let app = App::new()
            .app_data(state.clone())
            .wrap(from_fn(count_in_flight))
            .service(web::scope("/in").default_service(web::to(ingest::receive)))
            // A base URL that ends in a slash gives this.
            .service(web::scope("//in").default_service(web::to(ingest::receive)))
            .configure(&routes);
        let http = HttpService::build()
            .client_request_timeout(HEADERS_TIMEOUT)
            .client_disconnect_timeout(Duration::from_secs(1))
            .keep_alive(state.settings.keep_alive)
            .on_connect_ext(|connection: &Connection, data| drop(data.insert(connection.client())))
            .h1(map_config(app, |()| AppConfig::default()));
        let tls = tls.clone();
        let accept = fn_service(move |stream: TcpStream| {
            let (_, peer) = (stream.set_nodelay(true), stream.peer_addr().ok());
            let opening = Connection::open(stream, tls.clone());
            async move { Ok((opening.await?, peer)) }
        });
        let state = state.clone();
        accept.and_then(http).map_err(move |error| note_unreadable(&state, &error))
    };
    let (builder, is_inherited) = (Server::build().disable_signals(), matches!(socket, Socket::Inherited(_)));
    let (address, bound) = match socket {
        Socket::At(mut address) => {
            // Bind once here first. If the name has several addresses, actix would silently skip one that is in use.
            let found =
                TcpListener::bind((address.host.as_str(), address.port)).and_then(|probe| probe.local_addr());
            address.port = found.as_ref().map_or(address.port, SocketAddr::port);
            (address, found.and_then(|found| builder.backlog(4096).bind("hookshelf", found, service)))
        }
        Socket::Inherited(socket) => {
            let local = socket.local_addr().map_err(StoreError::from)?;
            (
                Address { host: local.ip().to_string(), port: local.port() },
                builder.listen("hookshelf", socket, service),
            )
        }
    };
    let server = bound
        .map_err(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied if address.port < 1024 => Error::PrivilegedPort(address.port),
            _ => Error::Listen { address: address.clone(), prefix, cause },
        })?
        .run();
    let listener = ListeningSocket { server: server.handle(), is_inherited };
    rt::spawn(server);
    Ok((address, listener))
}

/// Counts a request that was not valid HTTP. The HTTP server has already sent an empty 400 or 431, and no handler saw
/// it.
fn note_unreadable(state: &State, error: &DispatchError) {
    if let DispatchError::Parse(cause) = error
        && !matches!(cause, ParseError::Io(_) | ParseError::Incomplete)
    {
        state.ingest_tally.count_unreadable();
        log::debug!("a request was not valid HTTP, and was not stored: {cause}");
    }
}

async fn count_in_flight(
    state: Data<State>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let counted = (state.in_flight.enter(), Client::of(request.request()).begin(request.request()));
    let mut response = next.call(request).await?;
    if state.drain.is_requested() {
        // The client then opens a new connection for its next request, which a load balancer sends elsewhere.
        response.response_mut().head_mut().set_connection_type(ConnectionType::Close);
    }
    Ok(response.map_body(|_, body| CountedBody { body: body.boxed(), _counted: counted }))
}

/// Keeps its request counted until a long response has been handed over.
struct CountedBody {
    body: BoxBody,
    _counted: (InFlightGuard, ActiveRequest),
}

impl MessageBody for CountedBody {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<web::Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}
