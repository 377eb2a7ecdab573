//! Starts worker processes as they are needed, and keeps them for the next script.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use hookshelf_core::model::{Destination, DestinationId, EndpointKey};
use hookshelf_process::settings::Settings;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::protocol::{self, Fault, Job, Output};

const LONGEST_SCRIPT: usize = 100 << 10;
const MOST_WORKERS: usize = 8;
const MOST_PER_DESTINATION: usize = 2;
const MOST_PER_ENDPOINT: usize = 4;
/// The other workers are kept for destinations whose last run was quick.
const MOST_UNPROVEN: usize = 6;
const QUICK: Duration = Duration::from_millis(250);
/// A script can make a large body of a small one. Those above the first size share the second, until they are sent.
const LARGEST_UNCOUNTED: usize = 64 << 10;
const MOST_BYTES_MADE: usize = 64 << 20;
/// So that one app that hangs leaves room for the others.
const MOST_BYTES_PER_DESTINATION: usize = MOST_BYTES_MADE / 2;
/// A worker ends itself at the script's limit. This is for one that is frozen, or gets no processor.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Workers {
    program: PathBuf,
    idle: Mutex<Vec<Worker>>,
    permits: Semaphore,
    shares: Mutex<HashMap<Share, Weak<Semaphore>>>,
    quick: Mutex<HashSet<DestinationId>>,
}

/// Runs that have only some of the workers, or some of the bytes, between them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Share {
    /// `None` for previews and checks.
    Destination(Option<DestinationId>),
    Endpoint(Option<EndpointKey>),
    Unproven,
    Bytes,
    BytesOfDestination(Option<DestinationId>),
}

/// Bytes of the two shares for made bodies.
#[derive(Default)]
struct Room(Vec<OwnedSemaphorePermit>);

enum Reply {
    Done(Output, Bytes),
    /// There was no room for a body of this size, so it was thrown away.
    NeedsRoom(usize),
}

/// It counts against the room for bodies for as long as it lives.
struct MadeBody {
    bytes: Vec<u8>,
    _room: Room,
}

impl AsRef<[u8]> for MadeBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct Worker {
    process: Child,
    /// The thread that started the worker wakes whichever thread waits for it.
    socket: BufStream<tokio::net::UnixStream>,
}

impl Workers {
    /// It starts no process yet.
    pub fn new(settings: &Settings) -> Self {
        let (idle, shares, quick) = Default::default();
        Self { program: settings.program.clone(), idle, permits: Semaphore::new(MOST_WORKERS), shares, quick }
    }

    fn share(&self, key: Share, size: usize) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(size));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(key, Arc::downgrade(&share));
            share
        })
    }

    async fn turn(&self, key: Share, workers: usize) -> Option<OwnedSemaphorePermit> {
        self.share(key, workers).acquire_owned().await.ok()
    }

    async fn room_for(&self, id: Option<DestinationId>, bytes: usize) -> Room {
        let mut room = Room::default();
        if bytes > LARGEST_UNCOUNTED {
            for (key, size) in
                [(Share::BytesOfDestination(id), MOST_BYTES_PER_DESTINATION), (Share::Bytes, MOST_BYTES_MADE)]
            {
                room.0.extend(self.share(key, size).acquire_many_owned(bytes.min(size) as u32).await.ok());
            }
        }
        room
    }

    /// A run whose body finds no room waits for that without a worker, since room comes only when an app responds.
    /// Then it runs again.
    pub(super) async fn ask(
        &self,
        destination: Option<&Destination>,
        job: &Job,
        body: &[u8],
    ) -> (Output, Bytes) {
        let failed =
            |fault: Fault| (Output { result: Err(fault), logs: Vec::new(), is_spent: true }, Bytes::new());
        if job.script.len() > LONGEST_SCRIPT {
            return failed(Fault::Script(format!("it must be at most {LONGEST_SCRIPT} bytes long")));
        }
        let id = destination.map(|it| it.id);
        let _own = self.turn(Share::Destination(id), MOST_PER_DESTINATION).await;
        let mut reserved = None;
        loop {
            let find_room = |bytes: usize| match reserved.take().filter(|(size, _)| *size >= bytes) {
                Some((_, room)) => Some(room),
                None => unconstrained(self.room_for(id, bytes)).now_or_never(),
            };
            match self.ask_in_turn(destination, job, body, find_room).await {
                Ok(Reply::Done(output, body)) => return (output, body),
                Ok(Reply::NeedsRoom(bytes)) => reserved = Some((bytes, self.room_for(id, bytes).await)),
                Err(fault) => return failed(fault),
            }
        }
    }

    async fn ask_in_turn(
        &self,
        destination: Option<&Destination>,
        job: &Job,
        body: &[u8],
        mut find_room: impl FnMut(usize) -> Option<Room>,
    ) -> Result<Reply, Fault> {
        let (id, endpoint) = destination.map(|it| (it.id, it.endpoint)).unzip();
        let _of_endpoint = self.turn(Share::Endpoint(endpoint), MOST_PER_ENDPOINT).await;
        let is_proven = id.is_some_and(|id| self.quick.lock().contains(&id));
        let _unproven = if is_proven { None } else { self.turn(Share::Unproven, MOST_UNPROVEN).await };
        let _turn = self.permits.acquire().await;
        let (idle, began) = (self.idle.lock().pop(), Instant::now());
        let was_idle = idle.is_some();
        let mut result = self.ask_one(idle, job, body, &mut find_room).await;
        if was_idle && matches!(result, Err(Fault::Worker(_))) {
            // It may have died while it was idle.
            result = self.ask_one(None, job, body, &mut find_room).await;
        }
        if let Some(id) = id.filter(|_| is_proven != (began.elapsed() < QUICK)) {
            let mut quick = self.quick.lock();
            if is_proven {
                quick.remove(&id)
            } else {
                quick.insert(id)
            };
        }
        result
    }

    async fn ask_one(
        &self,
        idle: Option<Worker>,
        job: &Job,
        body: &[u8],
        find_room: impl FnOnce(usize) -> Option<Room>,
    ) -> Result<Reply, Fault> {
        let broken = |error: io::Error| Fault::Worker(error.to_string());
        let mut worker = idle.map_or_else(|| self.start(), Ok).map_err(broken)?;
        match worker.exchange(job, body, find_room).await {
            Ok(reply) => {
                let is_reusable = matches!(&reply, Reply::Done(output, _) if !output.is_spent);
                self.idle.lock().extend(is_reusable.then_some(worker));
                Ok(reply)
            }
            Err(_) if worker.end() == Some(protocol::OUT_OF_TIME) => {
                Err(Fault::Script(protocol::out_of_time()))
            }
            Err(error) => Err(broken(error)),
        }
    }

    fn start(&self) -> io::Result<Worker> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let socket = BufStream::new(tokio::net::UnixStream::from_std(socket)?);
        let mut command = Command::new(&self.program);
        // It gets no setting, and so no secret. In a group of its own, Ctrl-C leaves it to finish its script.
        command.arg0("hookshelf").arg(protocol::COMMAND).env_clear().process_group(0);
        let process =
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Worker { process, socket })
    }
}

impl Worker {
    async fn exchange(
        &mut self,
        job: &Job,
        body: &[u8],
        find_room: impl FnOnce(usize) -> Option<Room>,
    ) -> io::Result<Reply> {
        let (socket, mut lengths) = (&mut self.socket, [0; protocol::LENGTHS_BYTES]);
        let asking = async {
            socket.write_all(&protocol::start_of_message(job, body)?).await?;
            socket.write_all(body).await?;
            socket.flush().await?;
            socket.read_exact(&mut lengths).await
        };
        timeout(PATIENCE, asking).await??;
        // A large buffer takes no memory until it is filled.
        let [mut json, mut bytes] = protocol::buffers_for(lengths);
        let Some(_room) = find_room(bytes.len()) else { return Ok(Reply::NeedsRoom(bytes.len())) };
        timeout(PATIENCE, socket.read_exact(&mut json)).await??;
        timeout(PATIENCE, socket.read_exact(&mut bytes)).await??;
        Ok(Reply::Done(serde_json::from_slice(&json)?, Bytes::from_owner(MadeBody { bytes, _room })))
    }

    /// Gives its exit code, if it had exited by itself.
    fn end(&mut self) -> Option<i32> {
        let _ = self.process.kill();
        self.process.wait().ok()?.code()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}
