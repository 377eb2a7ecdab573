//! Opens the listeners, and shuts down in order: new requests, those in flight, the database.

use std::io;
use std::net::TcpListener;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_http::HttpService;
use actix_server::Server;
use actix_service::{ServiceFactoryExt, fn_service, map_config};
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{AppConfig, ServiceRequest, ServiceResponse};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{App, rt};
use hookshelf_shared::Stop;
use hookshelf_shared::settings::{Address, Settings};
use hookshelf_shared::store::{Database, StoreError};
use include_dir::Dir;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::connection::{ActiveRequest, Client, Connection};
use crate::dashboard::Dashboard;
use crate::error::ApiError;
use crate::state::{Entered, State};
use crate::{api, housekeeping, ingest};

/// How long requests in flight get to finish. Their bodies are cut off before that.
const GRACE: Duration = Duration::from_secs(15);
/// How long a request's head may take to arrive.
const HEAD_PATIENCE: Duration = Duration::from_secs(5);
/// Lets the last replies reach their sockets.
const FLUSH: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot listen on {address}: {cause}. Free the port, or set HOOKSHELF_{prefix}PORT or HOOKSHELF_{prefix}HOST"
    )]
    Listen { address: Address, prefix: &'static str, cause: io::Error },
    #[error("HOOKSHELF_PUBLIC_DIR must be a folder that holds the dashboard's index.html")]
    NoDashboard,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The addresses in use, with the ports that the system picked for any that was 0.
#[derive(Debug)]
pub struct Listening {
    pub main: Address,
    pub ingest: Option<Address>,
}

/// Serves until `stop` is requested. `public` holds the dashboard. Calls `ready` once requests are taken.
pub fn run(
    settings: &Settings,
    database: &Database,
    public: &'static Dir<'static>,
    stop: &Stop,
    ready: impl FnOnce(&Listening),
) -> Result<(), Error> {
    let dashboard = Dashboard::choose(settings, public)?;
    let state = Data::new(State::open(settings, database, stop)?);
    let result = rt::System::new().block_on(async {
        let (main, server) =
            listen(&state, &settings.listen, "", move |config| api::admin_and_open(config, &dashboard))?;
        let mut servers = vec![server];
        let mut listening = Listening { main, ingest: None };
        if let Some(address) = &settings.ingest_listen {
            let (address, server) = listen(&state, address, "INGEST_", api::health_only)?;
            listening.ingest = Some(address);
            servers.push(server);
        }
        let handles: Vec<_> = servers.iter().map(Server::handle).collect();
        servers.into_iter().for_each(|server| drop(rt::spawn(server)));
        rt::spawn(housekeeping::run(state.clone()));
        ready(&listening);

        let result = tokio::select! {
            () = stop.requested() => Ok(()),
            error = state.db.commits.fatal_error() => Err(error.into()),
        };
        stop.request();
        // Not awaited: actix would also wait for idle connections, and looks only once a second.
        handles.iter().for_each(|handle| drop(handle.stop(true)));
        let _ = timeout(GRACE, state.in_flight.drained()).await;
        sleep(FLUSH).await;
        result
    });
    state.db.close();
    result
}

fn listen(
    state: &Data<State>,
    address: &Address,
    prefix: &'static str,
    routes: impl Fn(&mut ServiceConfig) + Clone + Send + 'static,
) -> Result<(Address, Server), Error> {
    let state = state.clone();
    // Assembled from actix-web's parts, since its `HttpServer` cannot wrap a connection.
    let service = move || {
        let app = App::new()
            .app_data(state.clone())
            .wrap(from_fn(count_in_flight))
            .service(web::scope("/in").default_service(web::to(ingest::receive)))
            .configure(&routes);
        let stop = state.stop.clone();
        let http = HttpService::build()
            .client_request_timeout(HEAD_PATIENCE)
            .client_disconnect_timeout(Duration::from_secs(1))
            .graceful_shutdown_signal(move || {
                let stop = stop.clone();
                async move { stop.requested().await }
            })
            .on_connect_ext(|connection: &Connection, data| drop(data.insert(connection.client())))
            .h1(map_config(app, |()| AppConfig::default()));
        let accept = fn_service(async |stream: TcpStream| {
            let (_, peer) = (stream.set_nodelay(true), stream.peer_addr().ok());
            Ok((Connection::new(stream), peer))
        });
        accept.and_then(http)
    };
    let start = || -> io::Result<(Address, Server)> {
        // Bound once by itself, since actix would pass over a taken address if the name has another.
        let socket = TcpListener::bind((address.host.as_str(), address.port))?.local_addr()?;
        let server = Server::build().disable_signals().backlog(4096).bind("hookshelf", socket, service)?;
        Ok((Address { port: socket.port(), ..address.clone() }, server.run()))
    };
    start().map_err(|cause| Error::Listen { address: address.clone(), prefix, cause })
}

async fn count_in_flight(
    state: Data<State>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let counted = (state.in_flight.enter(), Client::of(request.request()).begin(request.request()));
    if state.stop.is_requested() {
        return Err(ApiError::stopping().into());
    }
    Ok(next.call(request).await?.map_body(|_, body| CountedBody { body: body.boxed(), _counted: counted }))
}

/// Keeps its request counted until a long answer has been handed over.
struct CountedBody {
    body: BoxBody,
    _counted: (Entered, ActiveRequest),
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
