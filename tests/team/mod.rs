//! Named tokens, the audit log, encryption, erasure and retention.

mod audit;
mod credentials;
mod encryption;
mod erasure;
mod retention;
mod roles;
mod side_doors;
mod tokens;

use crate::harness::*;

const ADMIN: &str = "made-up-admin-token-for-tests";

fn with_admin(forwarders: usize) -> Rig {
    Rig { token: Some(ADMIN.into()), ..Rig::with(forwarders, &[("ADMIN_TOKEN", ADMIN)]) }
}

/// The holder of a named token.
struct Member<'r> {
    rig: &'r Rig,
    id: String,
    token: String,
}

impl<'r> Member<'r> {
    fn new(rig: &'r Rig, name: &str, role: &str, endpoints: Value) -> Self {
        let created = rig
            .post("/api/tokens", json!({ "name": name, "role": role, "endpoints": endpoints }))
            .expect(201);
        Self { rig, id: created["id"].text().into(), token: created["token"].text().into() }
    }

    fn request(&self, method: &str, target: &str) -> Message {
        Message::request(method, target).bearer(&self.token)
    }

    fn get(&self, target: &str) -> Message {
        self.rig.send(&self.request("GET", target))
    }

    fn call(&self, method: &str, target: &str, fields: Value) -> Message {
        self.rig.send(&self.request(method, target).body(fields.to_string()))
    }

    /// Creates a pull destination, and gives its path.
    fn listen(&self, endpoint: &str, name: &str) -> String {
        let fields = json!({ "name": name, "kind": "pull" });
        let created =
            self.call("POST", &format!("/api/endpoints/{endpoint}/destinations"), fields).expect(201);
        format!("/api/destinations/{}", created["id"].text())
    }

    fn client(&self, line: &str) -> Process {
        let mut command = self.rig.client_command(line);
        command.env("HOOKSHELF_TOKEN", &self.token);
        Process::spawn(command)
    }
}

/// Whether SQLite's file or its log has this text anywhere. Another process reads them, since closing a file here
/// would drop this one's locks on it.
fn file_holds(scratch: &Scratch, text: &str) -> bool {
    let grep = std::process::Command::new("grep").args(["-rqaF", text]).arg(scratch.path("data")).status();
    grep.unwrap().success()
}
