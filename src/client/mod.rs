//! The commands that talk to a receiver's API.

mod api;
mod apply;
pub(crate) mod args;
mod audit;
mod bulk;
mod connect;
mod destinations;
mod endpoints;
mod enrol;
mod erase;
mod export;
mod incidents;
mod inspect;
mod json;
mod listen;
mod login;
mod manifest;
mod manifest_export;
mod mcp;
mod output;
mod payloads;
mod preview;
mod providers;
mod results;
mod secrets;
mod send;
mod tail;
mod tokens;
mod views;

use api::Api;
pub(crate) use apply::WouldChange;
use args::{ClientCommand, Connection};
pub(crate) use output::{is_closed_pipe, remark};

pub(crate) fn run(connection: &Connection, command: ClientCommand) -> anyhow::Result<()> {
    actix_rt::System::new().block_on(async {
        // These two must work whatever is saved.
        let api = &match &command {
            ClientCommand::Login { url, token_file } => {
                return login::log_in(connection, url, token_file.as_deref()).await;
            }
            ClientCommand::Logout => return login::log_out(),
            _ => Api::new(connection)?,
        };
        match command {
            ClientCommand::Login { .. } | ClientCommand::Logout => Ok(()),
            ClientCommand::Endpoints(command) => endpoints::run(api, command).await,
            ClientCommand::Destinations(command) => destinations::run(api, command).await,
            ClientCommand::Apply(args) => apply::run(api, args).await,
            ClientCommand::Status { test_alert: true } => incidents::test_alert(api).await,
            ClientCommand::Status { test_alert: false } => incidents::status(api).await,
            ClientCommand::Failures { endpoint } => incidents::failures(api, endpoint.as_deref()).await,
            ClientCommand::Stats { endpoint, range } => {
                incidents::stats(api, endpoint.as_deref(), range).await
            }
            ClientCommand::EventTypes { endpoint } => payloads::event_types(api, &endpoint).await,
            ClientCommand::Schema { endpoint, event_type } => {
                payloads::schema(api, &endpoint, event_type.as_deref()).await
            }
            ClientCommand::Mcp { allow_changes } => mcp::run(api, allow_changes).await,
            ClientCommand::Connect(args) => connect::connect(api, args).await,
            ClientCommand::CatchUp(args) => connect::catch_up(api, args).await,
            ClientCommand::Tail(args) => tail::run(api, args).await,
            ClientCommand::Search(args) => inspect::search(api, args).await,
            ClientCommand::Show(args) => inspect::show(api, args).await,
            ClientCommand::Preview(args) => preview::run(api, args).await,
            ClientCommand::Explain(args) => inspect::explain(api, args).await,
            ClientCommand::Providers { name } => providers::run(api, name.as_deref()).await,
            ClientCommand::Wait(args) => inspect::wait(api, args).await,
            ClientCommand::Send(args) => send::sample(api, args).await,
            ClientCommand::Replay(args) => match api.find_endpoint(&args.target).await? {
                Some(endpoint) => bulk::replay(api, &endpoint, args).await,
                None => send::replay(api, args).await,
            },
            ClientCommand::Recover(args) => bulk::recover(api, args).await,
            ClientCommand::Cancel(args) => bulk::cancel(api, args).await,
            ClientCommand::Dismiss(args) => bulk::dismiss(api, args).await,
            ClientCommand::Delete(args) => bulk::delete(api, args).await,
            ClientCommand::Listen(args) => listen::run(api, args).await,
            ClientCommand::Tokens(command) => tokens::run(api, command).await,
            ClientCommand::Audit(args) => audit::run(api, args).await,
            ClientCommand::Erase(args) => erase::run(api, args).await,
            ClientCommand::Export(args) => export::run(api, args).await,
        }
    })
}
