//! The process that runs transforms, one at a time, for the receiver or the forwarder that started it.

mod numbers;
mod script;
mod watchdog;
mod webhook;

use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use hookshelf_send::transform::protocol::{self, Job};
use script::Engine;
use watchdog::Watchdog;

/// Its standard input is a socket. It ends when that closes.
pub(crate) fn run() -> anyhow::Result<()> {
    crate::heap::keep_some_free_memory();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut reader, watchdog) = (BufReader::new(&socket), Watchdog::start());
    let mut lengths = [0; protocol::LENGTHS_BYTES];
    let mut engine = Engine::new(&watchdog)?;
    loop {
        if reader.read_exact(&mut lengths).is_err() {
            return Ok(());
        }
        let [mut json, mut body] = protocol::buffers_for(lengths);
        reader.read_exact(&mut json).and_then(|()| reader.read_exact(&mut body))?;
        let job: Job = serde_json::from_slice(&json)?;
        let sandbox = engine.sandbox_for(&job.script)?;
        let ((mut output, body), was_slow) = watchdog.watch(|| sandbox.run(&job, &body));
        output.is_spent |= was_slow;
        (&socket).write_all(&[protocol::start_of_message(&output, &body)?, body].concat())?;
        if output.result.is_err() || !engine.clear(sandbox) {
            engine = Engine::new(&watchdog)?;
        }
    }
}
