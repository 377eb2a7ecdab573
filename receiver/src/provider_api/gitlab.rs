//! GitLab: the webhook of a project or a group.

use async_trait::async_trait;
use hookshelf_base::Secret;
use hookshelf_core::api::Connected;
use serde_json::{Value, json};

use super::{Adapter, Api, Hook, Result, Wanted, connected, id_of, text};

/// Each is a switch with `_events` after its name. The last three are only a group's.
const EVENTS: [&str; 21] = [
    "push",
    "tag_push",
    "issues",
    "confidential_issues",
    "merge_requests",
    "note",
    "confidential_note",
    "job",
    "pipeline",
    "wiki_page",
    "deployment",
    "feature_flag",
    "releases",
    "emoji",
    "milestone",
    "resource_access_token",
    "resource_deploy_token",
    "vulnerability",
    "subgroup",
    "member",
    "project",
];

pub(super) struct GitLab;

/// Nothing in a target's name tells a project from a group.
async fn path_and_hooks(api: &Api<'_>) -> Result<(String, Vec<Value>)> {
    let listed = async |kind: &str| {
        let path = format!("/{kind}/{}/hooks", api.target().replace('/', "%2F"));
        let hooks = api.all_pages("per_page=100", async |query| api.get_linked(&path, query).await).await?;
        Result::Ok((path, hooks))
    };
    match listed("projects").await {
        Err(super::CallError { status: Some(404), .. }) => listed("groups").await,
        found => found,
    }
}

#[async_trait(?Send)]
impl Adapter for GitLab {
    fn takes_secret(&self) -> bool {
        true
    }

    async fn hooks(&self, api: &Api<'_>) -> Result<Vec<Hook>> {
        let hook = |fields: &Value| {
            Ok(Hook { id: id_of(api, fields)?, url: text(&fields["url"]), ..Hook::default() })
        };
        path_and_hooks(api).await?.1.iter().map(hook).collect()
    }

    async fn connect(
        &self,
        api: &Api<'_>,
        all: &[Hook],
        wanted: &Wanted<'_>,
    ) -> Result<(Connected, Option<Secret>)> {
        let short = |events: &[String]| {
            Vec::from_iter(events.iter().map(|it| it.trim_end_matches("_events").to_owned()))
        };
        let events = wanted.events.map(short);
        Wanted { events: events.as_deref(), ..*wanted }.check_events(&EVENTS)?;
        let (own, (path, _)) = (wanted.own(all).next(), path_and_hooks(api).await?);
        let mut fields = json!({ "url": wanted.url, "token": wanted.secret() });
        for name in EVENTS.into_iter().filter(|_| events.is_some() || own.is_none()) {
            fields[format!("{name}_events")] =
                events.as_ref().is_none_or(|events| events.iter().any(|it| it == name)).into();
        }
        let saved = match own {
            Some(hook) => api.send_json("PUT", &format!("{path}/{}", hook.id), &fields).await?,
            None => api.send_json("POST", &path, &fields).await?,
        };
        Ok((connected(api, &saved, own.is_none())?, None))
    }
}
