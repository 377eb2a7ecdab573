//! Starts worker processes as they are needed, and keeps them for the next script.

use bytes::Bytes;
use hookshelf_core::model::{Destination, EndpointKey};
use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{collections::HashSet, time::Instant};
use tokio::sync::OwnedSemaphorePermit;

use hookshelf_core::model::DestinationId;
use hookshelf_process::settings::Settings;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::sync::Semaphore;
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
/// A worker ends itself at the script's limit. This is for one that is frozen, or gets no processor.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Workers {
    program: PathBuf,
    idle: Mutex<Vec<Worker>>,
    permits: Semaphore,
    shares: Mutex<HashMap<Share, Weak<Semaphore>>>,
    quick: Mutex<HashSet<DestinationId>>,
    room_for_bodies: Arc<Semaphore>,
}

/// Runs that have only some of the workers between them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Share {
    /// `None` for previews and checks.
    Destination(Option<DestinationId>),
    Endpoint(Option<EndpointKey>),
    Unproven,
}

/// It counts against the room for bodies for as long as it lives.
struct MadeBody {
    bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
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

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    /// It starts no process yet.
    pub fn new(settings: &Settings) -> Self {
        let (idle, shares, quick) = Default::default();
        let (permits, room_for_bodies) =
            (Semaphore::new(MOST_WORKERS), Semaphore::new(MOST_BYTES_MADE).into());
        Self { program: settings.program.clone(), idle, permits, shares, quick, room_for_bodies }
    }

    async fn turn(&self, key: Share, workers: usize) -> Option<OwnedSemaphorePermit> {
        let share = {
            let mut shares = locked(&self.shares);
            shares.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let share = Arc::new(Semaphore::new(workers));
                shares.retain(|_, share| share.strong_count() > 0);
                shares.insert(key, Arc::downgrade(&share));
                share
            })
        };
        share.acquire_owned().await.ok()
    }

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
        let (id, endpoint) = destination.map(|it| (it.id, it.endpoint)).unzip();
        let _own = self.turn(Share::Destination(id), MOST_PER_DESTINATION).await;
        let _of_endpoint = self.turn(Share::Endpoint(endpoint), MOST_PER_ENDPOINT).await;
        let is_proven = id.is_some_and(|id| locked(&self.quick).contains(&id));
        let _unproven = if is_proven { None } else { self.turn(Share::Unproven, MOST_UNPROVEN).await };
        let _turn = self.permits.acquire().await;
        let (idle, began) = (locked(&self.idle).pop(), Instant::now());
        let was_idle = idle.is_some();
        let mut result = self.ask_one(idle, job, body).await;
        if was_idle && matches!(result, Err(Fault::Worker(_))) {
            // It may have died while it was idle.
            result = self.ask_one(None, job, body).await;
        }
        if let Some(id) = id.filter(|_| is_proven != (began.elapsed() < QUICK)) {
            let mut quick = locked(&self.quick);
            if is_proven {
                quick.remove(&id)
            } else {
                quick.insert(id)
            };
        }
        result.unwrap_or_else(failed)
    }

    async fn ask_one(&self, idle: Option<Worker>, job: &Job, body: &[u8]) -> Result<(Output, Bytes), Fault> {
        let broken = |error: io::Error| Fault::Worker(error.to_string());
        let mut worker = idle.map_or_else(|| self.start(), Ok).map_err(broken)?;
        match worker.exchange(job, body, &self.room_for_bodies).await {
            Ok((output, body)) => {
                locked(&self.idle).extend((!output.is_spent).then_some(worker));
                Ok((output, body))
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
        room: &Arc<Semaphore>,
    ) -> io::Result<(Output, Bytes)> {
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
        let counted = if bytes.len() > LARGEST_UNCOUNTED { bytes.len().min(MOST_BYTES_MADE) } else { 0 };
        let _room =
            if counted > 0 { room.clone().acquire_many_owned(counted as u32).await.ok() } else { None };
        timeout(PATIENCE, socket.read_exact(&mut json)).await??;
        timeout(PATIENCE, socket.read_exact(&mut bytes)).await??;
        Ok((serde_json::from_slice(&json)?, Bytes::from_owner(MadeBody { bytes, _room })))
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
