//! Hears the signals that ask a process to stop.

use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Calls `handle` with each SIGTERM and SIGINT, from a thread of its own.
pub(crate) fn on_signal(handle: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    thread::spawn(move || signals.forever().for_each(handle));
    Ok(())
}
