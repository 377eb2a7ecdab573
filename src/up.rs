//! Runs a receiver and forwarders as child processes, and keeps them running.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use hookshelf_process::settings::Settings;
use hookshelf_store::Location;
use rustix::process::{Pid, Signal, kill_process};

use crate::args::Up;
use crate::logging::announce;
use crate::roles::{self, FORWARDING, INGEST_ONLY, LISTENING};

const BEFORE_RESTART: Duration = Duration::from_millis(200);
const AFTER_FAILED_START: Duration = Duration::from_secs(2);
/// The receiver's place among the children.
const RECEIVER: usize = 0;

enum Event {
    Signal,
    Said(usize, String),
    /// Its standard output closed.
    Ended(usize),
    Restart(usize),
}

#[derive(Default)]
struct ChildSlot {
    /// Only the thread that signals the child also reaps it, so a signal can never reach a reused process id.
    child: Option<Child>,
    is_ready: bool,
}

struct Supervisor<'a> {
    settings: &'a Settings,
    flags: &'a Up,
    program: PathBuf,
    slots: Vec<ChildSlot>,
    events: Sender<Event>,
    database: Location,
    throwaway: Option<PathBuf>,
    /// The receiver's addresses, as it announced them.
    main: Option<String>,
    ingest: Option<String>,
    /// Whether every child has been ready once.
    is_announced: bool,
}

pub(crate) fn run(settings: &Settings, flags: &Up) -> anyhow::Result<()> {
    let (events, inbox) = mpsc::channel();
    let signals = events.clone();
    crate::signals::on_signal(move |_| drop(signals.send(Event::Signal)))?;
    let (database, throwaway) = roles::database_location(settings)?;
    let mut supervisor = Supervisor {
        settings,
        flags,
        program: std::env::current_exe().context("cannot find this program's own file")?,
        slots: (0..=flags.forwarders.unwrap_or(1)).map(|_| ChildSlot::default()).collect(),
        events,
        database,
        throwaway: throwaway.as_ref().map(|folder| folder.path().to_owned()),
        main: None,
        ingest: None,
        is_announced: false,
    };
    let result = supervisor.supervise(&inbox);
    let stopped = supervisor.stop(&inbox);
    result.and(stopped)
}

impl Supervisor<'_> {
    /// Returns on a signal, or when a child that is needed cannot start.
    fn supervise(&mut self, inbox: &Receiver<Event>) -> anyhow::Result<()> {
        // The receiver goes first, so that a fault that all would meet is reported once.
        self.start(RECEIVER)?;
        for event in inbox {
            match event {
                Event::Signal => break,
                Event::Said(index, line) => self.handle_line(index, &line)?,
                Event::Ended(index) => self.handle_exit(index)?,
                Event::Restart(index) => {
                    self.start(index).or_else(|error| self.handle_failed_start(index, error))?
                }
            }
            if !self.is_announced && self.slots.iter().all(|slot| slot.is_ready) {
                self.announce();
                self.is_announced = true;
            }
        }
        Ok(())
    }

    fn start(&mut self, index: usize) -> anyhow::Result<()> {
        let mut command = Command::new(&self.program);
        command.args([role(index), "--supervised"]).envs(self.flags.setting());
        if let Location::File(path) = &self.database {
            command.env("HOOKSHELF_DB_PATH", path);
        }
        if let Some(folder) = &self.throwaway {
            command.arg("--throwaway").arg(folder);
        }
        // A receiver that was given any free port comes back on the same one.
        for (variable, address) in [("HOOKSHELF_PORT", &self.main), ("HOOKSHELF_INGEST_PORT", &self.ingest)] {
            command.envs(address.as_ref().and_then(|address| Some((variable, address.rsplit_once(':')?.1))));
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start the {}", role(index)))?;
        let (output, events) = (child.stdout.take(), self.events.clone());
        thread::spawn(move || {
            for line in
                output.into_iter().flat_map(|output| BufReader::new(output).lines()).map_while(Result::ok)
            {
                let _ = events.send(Event::Said(index, line));
            }
            let _ = events.send(Event::Ended(index));
        });
        self.slots[index] = ChildSlot { child: Some(child), is_ready: false };
        Ok(())
    }

    fn handle_line(&mut self, index: usize, line: &str) -> anyhow::Result<()> {
        self.slots[index].is_ready |= line == FORWARDING || line.starts_with(LISTENING);
        if let Some(address) = line.strip_prefix(INGEST_ONLY) {
            self.ingest = Some(address.to_owned());
        }
        if let Some(address) = line.strip_prefix(LISTENING)
            && self.main.replace(address.to_owned()).is_none()
        {
            (RECEIVER + 1..self.slots.len()).try_for_each(|index| self.start(index))?;
        }
        Ok(())
    }

    fn announce(&self) {
        let main = self.main.as_deref().unwrap_or_default();
        announce(&format!("{LISTENING}{main}"));
        if let Some(ingest) = &self.ingest {
            announce(&format!("{INGEST_ONLY}{ingest}"));
        }
        if let Some(url) = self.settings.public_url.as_ref().filter(|_| self.settings.https.is_some()) {
            announce(&format!("webhooks: {url}/in/…"));
        }
        let reachable = main.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:");
        announce(&format!("dashboard: http://{reachable}/"));
    }

    fn handle_exit(&mut self, index: usize) -> anyhow::Result<()> {
        let ChildSlot { child: Some(mut child), is_ready } = std::mem::take(&mut self.slots[index]) else {
            return Ok(());
        };
        let status = child.wait()?;
        if !is_ready && status.code().is_some_and(|code| code != 0) {
            return self.handle_failed_start(index, anyhow!("the {} could not start", role(index)));
        }
        let warning = (!status.success()).then(|| format!("the {} ended ({status})", role(index)));
        // One that a signal ended before it was ready may be crashing as it starts, so it gets the longer wait.
        self.restart_after(if is_ready { BEFORE_RESTART } else { AFTER_FAILED_START }, index, warning);
        Ok(())
    }

    /// A failed start ends `up`, except that of a forwarder after the first full start: that is retried, so that the
    /// receiver keeps taking webhooks.
    fn handle_failed_start(&self, index: usize, error: anyhow::Error) -> anyhow::Result<()> {
        if index == RECEIVER || !self.is_announced {
            return Err(error);
        }
        self.restart_after(AFTER_FAILED_START, index, Some(format!("{error:#}")));
        Ok(())
    }

    fn restart_after(&self, wait: Duration, index: usize, warning: Option<String>) {
        let events = self.events.clone();
        thread::spawn(move || {
            // Ctrl-C reaches the children too; in that case `up` stops before this is over.
            thread::sleep(wait);
            if let (Ok(()), Some(warning)) = (events.send(Event::Restart(index)), warning) {
                log::warn!("{warning} and is being restarted");
            }
        });
    }

    /// Asks every child to stop, and waits for them.
    fn stop(&mut self, inbox: &Receiver<Event>) -> anyhow::Result<()> {
        for child in self.slots.iter().filter_map(|slot| slot.child.as_ref()) {
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
        }
        let mut failed = None;
        while self.slots.iter().any(|slot| slot.child.is_some()) {
            if let Event::Ended(index) = inbox.recv()?
                && let Some(mut child) = self.slots[index].child.take()
                && child.wait()?.code().is_some_and(|code| code != 0)
            {
                failed = Some(role(index));
            }
        }
        failed.map_or(Ok(()), |role| bail!("the {role} did not stop cleanly"))
    }
}

fn role(index: usize) -> &'static str {
    if index == RECEIVER { "receiver" } else { "forwarder" }
}
