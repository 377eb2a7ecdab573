//! One connection, for a caller that blocks. Statements are sent without waiting for the ones before
//! them, so a transaction takes a round trip only where it needs a result.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::yield_now;
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, Client, Config, Notification, Row, SimpleQueryMessage, Statement};

use super::address::{Address, host_and_port};
use super::error::from_connecting;
use super::prepared::Prepared;
use super::values::Encoded;
use crate::{Result, StoreError, sql};

/// After this long without a response, the server counts as gone. It is longer than any wait for a lock.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// The library's buffers never shrink, so a connection that has carried a value this large is not kept.
const LARGEST_CARRIED: usize = 16 << 20;

/// A statement that has been sent.
pub(crate) type Sent = Pin<Box<dyn Future<Output = Result<Vec<Row>>>>>;

pub(crate) struct Connection {
    pub client: Arc<Client>,
    notifications: RefCell<UnboundedReceiver<Notification>>,
    statements: RefCell<HashMap<sql::Statement, Arc<Prepared>>>,
    is_spent: Cell<bool>,
    pub used_at: Cell<Instant>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Connection {
    /// Tries each host, starting with `preferred`, which then names the one that responded.
    pub(crate) fn open(address: &Address, preferred: &AtomicUsize) -> Result<Self> {
        let (first, count, mut faults) =
            (preferred.load(Ordering::Relaxed), address.servers.len(), Vec::new());
        for index in (first..first + count).map(|index| index % count) {
            let server = &address.servers[index];
            match Self::open_at(address, server) {
                Ok(connection) => {
                    preferred.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(StoreError::Unreachable(cause)) => {
                    faults.push(format!("{}: {cause}", host_and_port(server)))
                }
                Err(error) => return Err(error),
            }
        }
        faults.sort();
        Err(StoreError::Unreachable(faults.join("; ")))
    }

    fn open_at(address: &Address, server: &Config) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let patience = server.get_connect_timeout().copied().unwrap_or(PATIENCE);
        let connected =
            runtime.block_on(async { timeout(patience, server.connect(address.tls.clone())).await });
        let (client, mut socket) =
            match connected.map_err(|_| silent(patience)).and_then(|it| it.map_err(from_connecting)) {
                Ok(connected) => connected,
                Err(error) => {
                    // A name lookup may still hang.
                    runtime.shutdown_background();
                    return Err(error);
                }
            };
        let (notify, notifications) = unbounded_channel();
        runtime.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    let _ = notify.send(notification);
                }
            }
        });
        Ok(Self {
            client: client.into(),
            notifications: notifications.into(),
            statements: RefCell::default(),
            is_spent: Cell::new(false),
            used_at: Instant::now().into(),
            runtime: Some(runtime),
        })
    }

    /// Whether it must not be used for another transaction.
    pub(crate) fn is_spent(&self) -> bool {
        self.is_spent.get() || self.client.is_closed()
    }

    /// The socket is read only while something waits, so a close by the server would otherwise fail the next use.
    pub(crate) fn notice_closing(&self) {
        if let Some(runtime) = &self.runtime {
            // The first turn polls the socket, and the second lets the connection's task see the result.
            runtime.block_on(async { (yield_now().await, yield_now().await) });
        }
    }

    pub(crate) fn discard(&self) {
        self.is_spent.set(true);
    }

    pub(crate) fn note_carried(&self, bytes: usize) {
        self.is_spent.update(|is_spent| is_spent || bytes > LARGEST_CARRIED);
    }

    pub(crate) fn wait<T, E: Into<StoreError>>(
        &self,
        patience: Duration,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let runtime = self.runtime.as_ref().ok_or(StoreError::Closed)?;
        let result = runtime.block_on(async { timeout(patience, work).await });
        let result = result.map_err(|_| silent(patience)).and_then(|result| result.map_err(Into::into));
        if let Err(StoreError::Unreachable(_)) = result {
            self.discard();
        }
        self.used_at.set(Instant::now());
        result
    }

    /// Runs statements that are not prepared, and gives the columns of the last row as text.
    pub(crate) fn run(&self, patience: Duration, sql: &str) -> Result<Vec<String>> {
        let last_row =
            self.wait(patience, self.client.simple_query(sql))?.into_iter().rev().find_map(|message| {
                let SimpleQueryMessage::Row(row) = message else { return None };
                Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()).collect())
            });
        Ok(last_row.unwrap_or_default())
    }

    pub(crate) fn prepared(&self, statement: &sql::Statement) -> Option<Arc<Prepared>> {
        self.statements.borrow().get(statement).cloned()
    }

    /// Whatever was sent before must have been waited for.
    pub(crate) fn prepare(&self, statement: &sql::Statement) -> Result<Arc<Prepared>> {
        let prepared = Arc::new(self.wait(PATIENCE, Prepared::new(&self.client, statement))?);
        self.statements.borrow_mut().insert(statement.clone(), prepared.clone());
        Ok(prepared)
    }

    /// Queues a statement, which is sent during the next wait. Results must be awaited in the order of these calls.
    pub(crate) fn send(&self, statement: Statement, values: Vec<Encoded>) -> Sent {
        self.note_carried(values.iter().map(Encoded::len).sum());
        let client = self.client.clone();
        let mut sent: Sent =
            Box::pin(async move { Ok(client.query_raw(&statement, values).await?.try_collect().await?) });
        // The first poll puts it in the library's queue.
        match sent.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Box::pin(std::future::ready(result)),
            Poll::Pending => sent,
        }
    }

    /// Those that come within `patience`: none, or the first and all that came with it.
    pub(crate) fn notifications(&self, patience: Duration) -> Result<Vec<Notification>> {
        let (mut queue, mut received) = (self.notifications.borrow_mut(), Vec::new());
        let runtime = self.runtime.as_ref().ok_or(StoreError::Closed)?;
        match runtime.block_on(async { timeout(patience, queue.recv_many(&mut received, usize::MAX)).await })
        {
            Ok(0) => Err(StoreError::Unreachable("the connection was closed".into())),
            _ => Ok(received),
        }
    }
}

fn silent(patience: Duration) -> StoreError {
    StoreError::Unreachable(format!("no response within {} s", patience.as_secs()))
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A plain drop would panic on a thread that runs another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
