//! The most memory and log that any hookshelf of a section has used, read from Linux's `/proc`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use crate::harness::Process;
use crate::subject::Subject;

static PEAKS: Mutex<BTreeMap<&Subject, BTreeMap<&str, u64>>> = Mutex::new(BTreeMap::new());

fn note(subject: &'static Subject, what: &'static str, bytes: u64) {
    let mut peaks = PEAKS.lock().unwrap();
    let peak = peaks.entry(subject).or_default().entry(what).or_default();
    *peak = bytes.max(*peak);
}

pub(crate) fn peak_memory(process: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() << 10
}

pub(crate) fn note_memory(subject: &'static Subject, role: &'static str, process: &Process) {
    note(subject, role, peak_memory(process));
}

/// Watches a file's size until the result is dropped.
pub(crate) fn watch_log(subject: &'static Subject, path: PathBuf) -> Sender<()> {
    let (watching, ended) = channel();
    std::thread::spawn(move || {
        while ended.recv_timeout(Duration::from_millis(50)) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
        {
            note(subject, "WAL", path.metadata().map_or(0, |file| file.len()));
        }
    });
    watching
}

pub(crate) fn cpu_time(process: &Process) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let nanos = |thread: PathBuf| {
        std::fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    Duration::from_nanos(threads.flatten().filter_map(|thread| nanos(thread.path())).sum())
}

pub(crate) fn report_peaks() {
    for (subject, peaks) in std::mem::take(&mut *PEAKS.lock().unwrap()) {
        let shown: Vec<String> =
            peaks.iter().map(|(what, bytes)| format!("{what} {:.0} MB", *bytes as f64 / 1e6)).collect();
        println!("  peaks of {}: {}", subject.label(), shown.join(", "));
    }
}
