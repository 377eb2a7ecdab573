//! Gitea and Forgejo: the webhook of a repository or an organisation.

use async_trait::async_trait;
use hookshelf_base::Secret;
use hookshelf_core::api::Connected;
use hookshelf_core::model::ProviderApi;
use serde_json::json;

use super::github::{hooks_of_target, hooks_path};
use super::{Adapter, Api, Hook, Result, Wanted, connected, token};

/// There is no `*`. A server ignores those that it does not have; the last three are Forgejo's.
const EVENTS: [&str; 27] = [
    "create",
    "delete",
    "fork",
    "push",
    "issues",
    "issue_assign",
    "issue_label",
    "issue_milestone",
    "issue_comment",
    "pull_request",
    "pull_request_assign",
    "pull_request_label",
    "pull_request_milestone",
    "pull_request_comment",
    "pull_request_review",
    "pull_request_review_request",
    "pull_request_sync",
    "wiki",
    "repository",
    "release",
    "package",
    "status",
    "workflow_run",
    "workflow_job",
    "action_run_failure",
    "action_run_recover",
    "action_run_success",
];

pub(super) struct Gitea;

#[async_trait(?Send)]
impl Adapter for Gitea {
    fn headers(&self, settings: &ProviderApi) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("authorization", format!("token {}", token(settings)))])
    }

    fn takes_secret(&self) -> bool {
        true
    }

    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>> {
        hooks_of_target(api, "limit=50&page=1").await
    }

    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)> {
        wanted.check_events(&EVENTS)?;
        let own = wanted.own(all).next();
        // An edit clears whatever it does not give, such as the branch filter.
        let usual = json!({ "type": "gitea", "config": { "url": wanted.url, "content_type": "json" } });
        let mut fields = own.map_or(usual, |hook| hook.fields.clone());
        fields["config"]["secret"] = wanted.secret().into();
        fields["active"] = true.into();
        fields["events"] = wanted.events_or(own, &EVENTS).into_iter().map(as_given).collect();
        let path_of = |hook: &Hook| format!("{}/{}", hooks_path(api), hook.id);
        let saved = match own {
            // Newer servers never show the Authorization header, so a needless edit would clear it.
            Some(hook) if wanted.is_connected && wanted.is_met_by(hook) => hook.fields.clone(),
            Some(hook) if wanted.is_connected => api.send_json("PATCH", &path_of(hook), &fields).await?,
            // An edit cannot change the secret, so a copy takes the webhook's place.
            _ => {
                let created = api.send_json("POST", &hooks_path(api), &fields).await?;
                for former in wanted.own(all) {
                    api.call("DELETE", &path_of(former), None).await?;
                }
                created
            }
        };
        Ok((connected(api, &saved, own.is_none())?, None))
    }
}

/// Given as they are listed, two names would each stand for a whole family, and a review for nothing.
fn as_given(event: String) -> String {
    match event.as_str() {
        "issues" | "pull_request" => event + "_only",
        "pull_request_review_approved" | "pull_request_review_rejected" | "pull_request_review_comment" => {
            "pull_request_review".into()
        }
        _ => event,
    }
}
