//! The flags that select deliveries. They mean the same for every command that has them.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use hookshelf_base::{Status, Time};
use hookshelf_core::model::{DeliveryId, FailureKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::values::{one_of, parse_time};
use crate::client::json::without_nulls;

/// What `--status` takes. `refused` is not a status in the API, but lists show it as one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ShownStatus {
    Refused,
    #[serde(untagged)]
    Stored(Status),
}

const STATUSES: [ShownStatus; 7] = [
    ShownStatus::Stored(Status::Captured),
    ShownStatus::Stored(Status::Duplicate),
    ShownStatus::Stored(Status::Pending),
    ShownStatus::Stored(Status::Delivered),
    ShownStatus::Stored(Status::Failed),
    ShownStatus::Stored(Status::Dead),
    ShownStatus::Refused,
];

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Which deliveries")]
pub(crate) struct Selection {
    /// All of these terms: a word, a "quoted phrase", /json/pointer=value, /**=value for a whole value anywhere, or
    /// header:name=value
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true)]
    pub search: Option<String>,
    /// Those in this failure group; `hookshelf failures` lists the keys
    #[arg(long, value_name = "KEY")]
    pub failure: Option<FailureKey>,
    /// Those with this status
    #[arg(long, value_parser = one_of(&STATUSES))]
    pub status: Option<ShownStatus>,
    /// Dead letters: those that failed or died, and have not been replayed
    #[arg(long)]
    pub unresolved: bool,
    /// Those whose sender got an error, and that have not been recovered
    #[arg(long)]
    pub refused: bool,
    /// Those of this type; * stands for any text
    #[arg(long, value_name = "TYPE", value_parser = NonEmptyStringValueParser::new())]
    pub event_type: Option<String>,
    /// Those with this id from the provider
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub event_id: Option<String>,
    /// Those of this account, such as a shop
    #[arg(long, value_name = "VALUE", value_parser = NonEmptyStringValueParser::new())]
    pub account: Option<String>,
    /// Those about this subject, such as a customer
    #[arg(long, value_name = "VALUE", value_parser = NonEmptyStringValueParser::new())]
    pub subject: Option<String>,
    /// Those with exactly this text in the body or the path
    #[arg(long, alias = "q", hide = true, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub contains: Option<String>,
    /// These deliveries, separated by commas
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub ids: Vec<DeliveryId>,
    /// From this time on: a local date and time, RFC 3339, or an age such as 90s, 15m, 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Time>,
}

impl Selection {
    pub(crate) fn wants_refused(&self) -> bool {
        self.refused || self.status == Some(ShownStatus::Refused)
    }

    /// The API's fields for the flags that were given.
    pub(crate) fn fields(&self) -> Value {
        without_nulls(json!({
            "search": self.search,
            "failure": self.failure,
            "status": self.status.filter(|status| *status != ShownStatus::Refused),
            "unresolved": self.unresolved.then_some(true),
            "refused": self.wants_refused().then_some(true),
            "eventType": self.event_type,
            "eventId": self.event_id,
            "account": self.account,
            "subject": self.subject,
            "q": self.contains,
            "ids": Some(&self.ids).filter(|ids| !ids.is_empty()),
            "since": self.since,
            "until": self.until,
        }))
    }
}
