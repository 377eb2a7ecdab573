//! One running `hookshelf`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

pub(crate) struct Process {
    child: Child,
    output: Arc<Mutex<String>>,
    errors: Arc<Mutex<String>>,
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (output, errors) = (Arc::default(), Arc::default());
        let readers = vec![
            collect(child.stdout.take().unwrap(), &output),
            collect(child.stderr.take().unwrap(), &errors),
        ];
        Self { child, output, errors, readers }
    }

    pub(crate) fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    pub(crate) fn log(&self) -> String {
        self.errors.lock().unwrap().clone()
    }

    /// Waits for a line of output with this start, and gives the rest of it.
    #[track_caller]
    pub(crate) fn line(&mut self, start: &str) -> String {
        eventually(start, || {
            let line = self.output().lines().find_map(|line| Some(line.strip_prefix(start)?.to_owned()));
            assert!(line.is_some() || !self.readers[0].is_finished(), "it ended: {}", self.log());
            line
        })
    }

    /// Waits for a line of the log with these words, and gives it.
    #[track_caller]
    pub(crate) fn logged(&self, words: &str) -> String {
        eventually(words, || self.log().lines().find(|line| line.contains(words)).map(Into::into))
    }

    #[track_caller]
    pub(crate) fn port(&mut self, start: &str) -> u16 {
        self.line(start).rsplit(':').next().unwrap().parse().unwrap()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until it has exited, and until all that shares its output has.
    #[track_caller]
    pub(crate) fn exit(&mut self) -> ExitStatus {
        let status = eventually("the process to exit", || self.child.try_wait().unwrap());
        super::until("its output to close", || self.readers.iter().all(JoinHandle::is_finished));
        status
    }

    /// Asserts that it fails, and gives its message.
    #[track_caller]
    pub(crate) fn failure(mut self) -> String {
        assert!(!self.exit().success(), "{}", self.output());
        self.log()
    }

    /// Asserts that it succeeds, and gives its output.
    #[track_caller]
    pub(crate) fn success(mut self) -> String {
        assert!(self.exit().success(), "{}", self.log());
        self.output()
    }
}

fn collect(pipe: impl Read + Send + 'static, into: &Arc<Mutex<String>>) -> JoinHandle<()> {
    let into = into.clone();
    thread::spawn(move || {
        for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
            into.lock().unwrap().extend([&String::from_utf8_lossy(&line), "\n"]);
        }
    })
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprint!("{}", self.log());
        }
    }
}
