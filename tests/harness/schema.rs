//! A scratch schema on the PostgreSQL server that `TEST_POSTGRES_URL` names.

use postgres::{Client, NoTls};

pub(crate) struct Schema {
    name: String,
    pub url: String,
}

pub(crate) fn postgres_url() -> Option<String> {
    std::env::var("TEST_POSTGRES_URL").ok()
}

impl Schema {
    pub(crate) fn new() -> Self {
        let server = postgres_url().expect("set TEST_POSTGRES_URL, as checks/postgres/with-server does");
        let name = format!("test_{:016x}", rand::random::<u64>());
        let separator = if server.contains('?') { '&' } else { '?' };
        let schema = Self { url: format!("{server}{separator}options=-csearch_path%3D{name}"), name };
        schema.connect().batch_execute(&format!("CREATE SCHEMA {}", schema.name)).unwrap();
        schema
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(&self.url, NoTls).unwrap()
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let _ = self
            .connect()
            .batch_execute(&format!("SET lock_timeout = '3s'; DROP SCHEMA {} CASCADE", self.name));
    }
}
