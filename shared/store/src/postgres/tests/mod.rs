//! Tests that need a server. `TEST_POSTGRES_URL` names it, and each gets a schema of its own.

mod plans;
mod races;

use hookshelf_base::Secret;
use hookshelf_core::model::EndpointKey;

use super::address::Address;
use super::connection::{Connection, PATIENCE};
use super::server::Server;
use super::{Postgres, feed};
use crate::Location;
use crate::tests::fixture::until;

pub(crate) struct Schema {
    name: String,
    url: String,
    connection: Connection,
}

impl Schema {
    pub(crate) fn new() -> Self {
        let server = std::env::var("TEST_POSTGRES_URL")
            .expect("set TEST_POSTGRES_URL, as checks/postgres/with-server does");
        let name = format!("test_{:016x}", rand::random::<u64>());
        let separator = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{separator}application_name={name}&options=-csearch_path%3D{name}");
        let connection = Server::new(Address::parse(&url).unwrap()).connect_plainly().unwrap();
        let schema = Self { name, url, connection };
        schema.run(&format!("CREATE SCHEMA {}", schema.name));
        schema
    }

    pub(crate) fn location(&self) -> Location {
        Location::Server(Secret::new(&self.url))
    }

    fn run(&self, sql: &str) -> Vec<String> {
        self.connection.run(PATIENCE, sql).unwrap()
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let _ = self.connection.run(PATIENCE, &format!("DROP SCHEMA {} CASCADE", self.name));
    }
}

impl Postgres {
    /// Notifications come in order, so all earlier ones have been heard once this one has. It is about no endpoint.
    pub(super) fn send_and_hear_marker(&self) {
        let (before, marker) = (self.feed.position(), Some(EndpointKey(0)));
        let notify = format!("NOTIFY {}, '0 dropped'", feed::channel(self.server.schema()));
        self.server.connect_plainly().unwrap().run(PATIENCE, &notify).unwrap();
        until(|| self.feed.between(before, i64::MAX, marker).is_some_and(|heard| !heard.is_empty()));
    }
}
