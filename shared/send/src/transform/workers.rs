//! Starts worker processes as they are needed, and keeps them for the next script.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use hookshelf_core::model::DestinationId;
use hookshelf_process::settings::Settings;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::protocol::{self, Fault, Job, Output};

const LONGEST_SCRIPT: usize = 100 << 10;
const MOST_WORKERS: usize = 8;
const MOST_PER_DESTINATION: usize = 2;
/// A worker ends itself at the script's limit. This is for one that is frozen, or gets no processor.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Workers {
    program: PathBuf,
    idle: Mutex<Vec<Worker>>,
    permits: Semaphore,
    shares: Mutex<HashMap<Option<DestinationId>, Weak<Semaphore>>>,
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
        let (idle, shares) = Default::default();
        Self { program: settings.program.clone(), idle, permits: Semaphore::new(MOST_WORKERS), shares }
    }

    fn share_of(&self, destination: Option<DestinationId>) -> Arc<Semaphore> {
        let mut shares = locked(&self.shares);
        shares.get(&destination).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(MOST_PER_DESTINATION));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(destination, Arc::downgrade(&share));
            share
        })
    }

    pub(super) async fn ask(
        &self,
        destination: Option<DestinationId>,
        job: &Job,
        body: &[u8],
    ) -> (Output, Vec<u8>) {
        let failed =
            |fault: Fault| (Output { result: Err(fault), logs: Vec::new(), is_spent: true }, Vec::new());
        if job.script.len() > LONGEST_SCRIPT {
            return failed(Fault::Script(format!("it must be at most {LONGEST_SCRIPT} bytes long")));
        }
        let share = self.share_of(destination);
        let _turn = (share.acquire().await, self.permits.acquire().await);
        let idle = locked(&self.idle).pop();
        let was_idle = idle.is_some();
        let mut result = self.ask_one(idle, job, body).await;
        if was_idle && matches!(result, Err(Fault::Worker(_))) {
            // It may have died while it was idle.
            result = self.ask_one(None, job, body).await;
        }
        result.unwrap_or_else(failed)
    }

    async fn ask_one(
        &self,
        idle: Option<Worker>,
        job: &Job,
        body: &[u8],
    ) -> Result<(Output, Vec<u8>), Fault> {
        let broken = |error: io::Error| Fault::Worker(error.to_string());
        let mut worker = idle.map_or_else(|| self.start(), Ok).map_err(broken)?;
        match timeout(PATIENCE, worker.exchange(job, body))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
        {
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
    async fn exchange(&mut self, job: &Job, body: &[u8]) -> io::Result<(Output, Vec<u8>)> {
        let socket = &mut self.socket;
        socket.write_all(&protocol::start_of_message(job, body)?).await?;
        socket.write_all(body).await?;
        socket.flush().await?;
        let mut lengths = [0; protocol::LENGTHS_BYTES];
        socket.read_exact(&mut lengths).await?;
        let [mut json, mut body] = protocol::buffers_for(lengths);
        socket.read_exact(&mut json).await?;
        socket.read_exact(&mut body).await?;
        Ok((serde_json::from_slice(&json)?, body))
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
