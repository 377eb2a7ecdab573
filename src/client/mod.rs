//! The commands that talk to a receiver's API.

mod api;
mod apply;
pub mod args;
mod bulk;
mod endpoint_args;
mod endpoints;
mod inspect;
mod listen;
mod manifest;
mod output;
mod secrets;
mod tail;
mod views;

use api::Api;
use args::{ClientCommand, Connection};
pub use output::{inert, is_closed_pipe, remark};

pub fn run(connection: &Connection, command: ClientCommand) -> anyhow::Result<()> {
    actix_rt::System::new().block_on(async {
        let api = &Api::new(connection)?;
        match command {
            ClientCommand::Endpoints(command) => endpoints::run(api, command).await,
            ClientCommand::Apply { file, dry_run } => apply::run(api, &file, dry_run).await,
            ClientCommand::Tail { endpoint, lines } => tail::run(api, endpoint.as_deref(), lines).await,
            ClientCommand::Show(args) => inspect::show(api, args).await,
            ClientCommand::Explain(args) => inspect::explain(api, args).await,
            ClientCommand::Wait(args) => inspect::wait(api, args).await,
            ClientCommand::Send(args) => endpoints::send(api, args).await,
            ClientCommand::Replay(args) => bulk::replay(api, args).await,
            ClientCommand::Recover(args) => bulk::recover(api, args).await,
            ClientCommand::Listen(args) => listen::run(api, args).await,
            ClientCommand::Export(args) => bulk::export(api, args).await,
        }
    })
}
