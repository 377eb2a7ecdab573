//! A chat or a pager that gets alerts, and the form in which it takes them.

use hookshelf_base::{Headers, Secret};
use serde_json::{Value, json};
use url::Url;

use super::{AlertKind, AlertMessage, AlertState, DestinationUrl, Target};
use crate::outbound::Outbound;

/// Within what Discord takes, which has the lowest limit of the chats.
const LONGEST_TEXT: usize = 1500;
const LONGEST_PAGERDUTY_SUMMARY: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Service {
    Slack,
    Discord,
    #[strum(serialize = "googlechat", serialize = "google-chat", serialize = "gchat")]
    GoogleChat,
    Teams,
    PagerDuty,
    Ntfy,
    Telegram,
    /// Anything else gets Slack's `text`, with the alert's fields beside it.
    Json,
}

/// One entry of `HOOKSHELF_ALERT_URL`. All but its host may be a secret.
#[derive(Clone, Debug)]
pub struct AlertTarget {
    service: Service,
    url: DestinationUrl,
    /// PagerDuty's routing key or Telegram's chat, which go in the body.
    recipient: Secret,
}

/// What a post says.
pub struct AlertPost<'a> {
    /// `None` for a test.
    pub message: Option<&'a AlertMessage>,
    pub state: AlertState,
    /// Without a final slash.
    pub dashboard: &'a str,
}

impl Service {
    fn of(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let is_at = |domains: &[&str]| {
            domains.iter().any(|domain| {
                host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            })
        };
        match () {
            () if is_at(&["discord.com", "discordapp.com"]) && url.path().ends_with("/slack") => Self::Slack,
            () if is_at(&["discord.com", "discordapp.com"]) => Self::Discord,
            () if is_at(&["hooks.slack.com"]) => Self::Slack,
            () if is_at(&["chat.googleapis.com"]) => Self::GoogleChat,
            () if is_at(&["logic.azure.com", "api.powerplatform.com", "webhook.office.com"]) => Self::Teams,
            () if is_at(&["pagerduty.com"]) => Self::PagerDuty,
            () if is_at(&["ntfy.sh"]) => Self::Ntfy,
            () if is_at(&["api.telegram.org"]) => Self::Telegram,
            () => Self::Json,
        }
    }
}

/// Removes a parameter from the URL, and gives its value.
fn take_parameter(url: &mut Url, name: &str) -> Option<String> {
    let (wanted, others): (Vec<_>, Vec<_>) = url.query_pairs().into_owned().partition(|(key, _)| key == name);
    url.set_query(None);
    if !others.is_empty() {
        url.query_pairs_mut().extend_pairs(others);
    }
    wanted.into_iter().map(|(_, value)| value).find(|value| !value.is_empty())
}

impl AlertTarget {
    /// The error completes "must be", and does not quote the text.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const URL: &str = "http or https URLs separated by spaces, with any password percent-encoded";
        let (named, text) = match text.split_once('+').filter(|(prefix, _)| !prefix.contains(':')) {
            Some((prefix, rest)) => {
                let problem = "URLs whose prefix, if any, is slack+, discord+, googlechat+, teams+, pagerduty+, ntfy+, telegram+ or json+";
                (Some(prefix.parse().or(Err(problem))?), rest)
            }
            None => (None, text),
        };
        DestinationUrl::parse(text).and_then(|url| url.check_unambiguous()).or(Err(URL))?;
        if text.contains(",http") {
            return Err(URL);
        }
        let mut url = Url::parse(text).or(Err(URL))?;
        let service = named.unwrap_or(Service::of(&url));
        let recipient = match service {
            Service::PagerDuty => {
                // PagerDuty shows each integration with a URL of this older form.
                let in_path = url.path().strip_prefix("/integration/").and_then(|rest| rest.strip_suffix("/enqueue")).map(String::from);
                in_path.inspect(|_| url.set_path("/v2/enqueue")).or_else(|| take_parameter(&mut url, "routing_key")).ok_or("given with PagerDuty's integration key, as in https://events.pagerduty.com/v2/enqueue?routing_key=KEY")?
            }
            Service::Telegram => take_parameter(&mut url, "chat_id").ok_or("given with Telegram's chat, as in https://api.telegram.org/botTOKEN/sendMessage?chat_id=CHAT")?,
            Service::Discord => {
                // Without this, Discord responds before it knows whether it takes the message.
                take_parameter(&mut url, "wait");
                url.query_pairs_mut().append_pair("wait", "true");
                String::new()
            }
            _ => String::new(),
        };
        Ok(Self {
            service,
            url: DestinationUrl::parse(url.as_str()).or(Err(URL))?,
            recipient: Secret::new(recipient),
        })
    }

    /// Whether an alert stays open there until its end is posted.
    pub fn keeps_incidents(&self) -> bool {
        self.service == Service::PagerDuty
    }

    pub fn host(&self) -> &str {
        self.url.host()
    }

    pub fn request(&self, post: &AlertPost<'_>) -> Outbound {
        let (sentence, link) = (post.sentence(), post.link());
        let text = format!("{} {link}", &sentence[..sentence.floor_char_boundary(LONGEST_TEXT)]);
        let body = match self.service {
            Service::Slack | Service::GoogleChat => json!({ "text": text }),
            Service::Discord => json!({ "content": text, "allowed_mentions": { "parse": [] } }),
            Service::Teams => json!({
                "type": "message",
                "attachments": [{
                    "contentType": "application/vnd.microsoft.card.adaptive",
                    "content": {
                        "type": "AdaptiveCard",
                        "version": "1.2",
                        "body": [{ "type": "TextBlock", "text": text, "wrap": true }],
                        "actions": [{ "type": "Action.OpenUrl", "title": "Open hookshelf", "url": link }],
                    },
                }],
            }),
            Service::PagerDuty => post.for_pagerduty(self.recipient.expose()),
            Service::Ntfy => text.into(),
            Service::Telegram => json!({ "chat_id": self.recipient.expose(), "text": text }),
            Service::Json => {
                let alert = post.message.map(|it| &it.alert);
                json!({
                    "text": text,
                    "kind": alert.map_or("test".into(), |it| it.kind.to_string()),
                    "state": post.state,
                    "endpointId": alert.and_then(|it| it.endpoint_id),
                    "destinationId": alert.and_then(|it| it.destination_id),
                    "count": alert.map_or(0, |it| it.count),
                    "url": link,
                })
            }
        };
        let (content_type, body) = match body {
            Value::String(text) => ("text/plain; charset=utf-8", text),
            fields => ("application/json", fields.to_string()),
        };
        Outbound {
            method: "POST".into(),
            url: self.url.clone(),
            target: Target(String::new()),
            headers: Headers::from_iter([("content-type", content_type), ("user-agent", "hookshelf")]),
            body: body.into(),
            is_outdated: false,
        }
    }
}

impl AlertPost<'_> {
    fn sentence(&self) -> String {
        match self.message {
            None => "This is a test. hookshelf's alerts will come here.".into(),
            Some(AlertMessage { alert, state: AlertState::Firing, .. }) => alert.text.clone(),
            Some(AlertMessage { alert, state: AlertState::Resolved, .. }) => {
                format!("Resolved. {}", alert.text)
            }
        }
    }

    fn link(&self) -> String {
        let page = match self.message.map(|it| (it.alert.endpoint_id, it.alert.kind, it.state)) {
            Some((Some(id), AlertKind::Refused, AlertState::Firing)) => {
                format!("#/endpoints/{id}?show=refused&overview=1")
            }
            Some((Some(id), ..)) => format!("#/endpoints/{id}?overview=1"),
            _ => String::new(),
        };
        format!("{}/{page}", self.dashboard)
    }

    /// The key is the same for an alert's start and its end, which resolves the incident.
    fn for_pagerduty(&self, routing_key: &str) -> Value {
        let (sentence, alert) = (self.sentence(), self.message.map(|it| &it.alert));
        let subject = self.message.map_or("test".into(), |AlertMessage { alert, incident, .. }| {
            let endpoint = alert.endpoint_id.map(|id| format!("/{}", id.alias())).unwrap_or_default();
            let destination = alert.destination_id.map(|id| format!("/{id}")).unwrap_or_default();
            format!("{}{endpoint}{destination}/{incident}", alert.kind)
        });
        let mut event = json!({ "routing_key": routing_key, "dedup_key": format!("hookshelf/{subject}"), "event_action": "resolve" });
        if self.state == AlertState::Firing {
            let severity = match alert.map(|it| it.kind) {
                None => "info",
                Some(AlertKind::CannotStore | AlertKind::Certificate | AlertKind::NoForwarder) => "critical",
                Some(AlertKind::Down | AlertKind::Missed | AlertKind::Blocked | AlertKind::Failing) => {
                    "error"
                }
                Some(_) => "warning",
            };
            let summary = &sentence[..sentence.floor_char_boundary(LONGEST_PAGERDUTY_SUMMARY)];
            event["event_action"] = "trigger".into();
            event["payload"] = json!({ "summary": summary, "source": self.dashboard, "severity": severity });
            event["links"] = json!([{ "href": self.link(), "text": "Open hookshelf" }]);
        }
        event
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_known_by_its_url_or_its_prefix() {
        for (text, service, called) in [
            ("https://hooks.slack.com/services/T/B/x+y", Service::Slack, "/services/T/B/x+y"),
            (
                "https://discord.com/api/webhooks/1/x?thread_id=2",
                Service::Discord,
                "/api/webhooks/1/x?thread_id=2&wait=true",
            ),
            ("https://discord.com/api/webhooks/1/x/slack", Service::Slack, "/api/webhooks/1/x/slack"),
            (
                "https://chat.googleapis.com/v1/spaces/A/messages?token=a%3D",
                Service::GoogleChat,
                "/v1/spaces/A/messages?token=a%3D",
            ),
            (
                "https://prod-1.westus.logic.azure.com:443/paths/invoke?sp=%2Frun",
                Service::Teams,
                "/paths/invoke?sp=%2Frun",
            ),
            ("https://a.environment.api.powerplatform.com/paths/invoke", Service::Teams, "/paths/invoke"),
            ("https://events.eu.pagerduty.com/v2/enqueue?routing_key=k", Service::PagerDuty, "/v2/enqueue"),
            ("https://events.pagerduty.com/integration/k/enqueue", Service::PagerDuty, "/v2/enqueue"),
            ("https://ntfy.sh/topic", Service::Ntfy, "/topic"),
            (
                "https://api.telegram.org/bot1:x/sendMessage?chat_id=-5",
                Service::Telegram,
                "/bot1:x/sendMessage",
            ),
            ("Teams+https://example.com/a", Service::Teams, "/a"),
            ("https://notntfy.sh/topic", Service::Json, "/topic"),
        ] {
            let target = AlertTarget::parse(text).unwrap();
            assert_eq!((target.service, target.url.path_and_query()), (service, called), "{text}");
        }
        for text in [
            "irc+https://a.test",
            "https://events.pagerduty.com/v2/enqueue",
            "telegram+https://a.test/",
            "a.test",
            "https://a.test/,https://b.test/",
        ] {
            assert!(AlertTarget::parse(text).is_err(), "{text}");
        }
    }
}
