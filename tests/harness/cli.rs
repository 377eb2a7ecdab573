//! The client commands, pointed at a rig.

use std::process::Command;

use serde_json::Value;

use super::{Process, Rig, SECRET};

impl Rig {
    /// `line` is split at its spaces. The variable `SECRET` holds [`SECRET`].
    pub(crate) fn client_command(&self, line: &str) -> Command {
        let mut command = self.scratch.command(&line.split(' ').collect::<Vec<_>>());
        command.env("HOOKSHELF_URL", format!("127.0.0.1:{}", self.port)).env("SECRET", SECRET);
        command
    }

    pub(crate) fn client(&self, line: &str) -> Process {
        Process::spawn(self.client_command(line))
    }

    #[track_caller]
    pub(crate) fn client_json(&self, line: &str) -> Value {
        serde_json::from_str(&self.client(&format!("{line} --json")).success()).unwrap()
    }
}
