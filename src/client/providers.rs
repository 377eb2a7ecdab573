//! `hookshelf providers`.

use anyhow::ensure;
use hookshelf_core::api::{ProviderList, ProviderView};

use super::api::Api;
use super::output::{escaped, facts, table};

pub(super) async fn run(api: &Api, name: Option<&str>) -> anyhow::Result<()> {
    let (mut list, wanted): (ProviderList, String) =
        (api.get("providers").await?, name.unwrap_or_default().trim().to_lowercase());
    let names =
        |it: &ProviderView| [vec![it.id.clone(), it.name.to_lowercase()], it.aliases.clone()].concat();
    let has_exact = list.providers.iter().any(|it| names(it).contains(&wanted));
    list.providers.retain(|it| {
        names(it).iter().any(|name| if has_exact { *name == wanted } else { name.contains(&wanted) })
    });
    list.providers.sort_by(|one, other| one.id.cmp(&other.id));
    ensure!(
        !list.providers.is_empty(),
        "no provider has that name; hmac, token and basic fit most other senders"
    );
    api.print(&list, |list| match &list.providers[..] {
        [only] => details(only),
        several => {
            let rows = several
                .iter()
                .map(|it| [escaped(&it.id), escaped(&it.name), escaped(&it.aliases.join(", "))]);
            table(
                &[["ID", "NAME", "OTHER NAMES"].map(String::from)]
                    .into_iter()
                    .chain(rows)
                    .collect::<Vec<_>>(),
            )
        }
    })
}

fn details(provider: &ProviderView) -> String {
    let signed =
        [(provider.signs_body, "the body"), (provider.signs_time, "a time"), (provider.signs_url, "the URL")];
    let signed: Vec<&str> =
        signed.into_iter().filter_map(|(is_signed, what)| is_signed.then_some(what)).collect();
    let unconfirmed =
        if provider.confirmed { provider.unconfirmed_detail.as_deref() } else { Some("the whole scheme") };
    let mut lines = vec![
        ("Provider", escaped(&format!("{} ({})", provider.name, provider.id))),
        ("Secret", escaped(&provider.secret_hint)),
        ("Signs", signed.join(", ")),
        ("Unconfirmed", escaped(unconfirmed.unwrap_or_default())),
    ];
    lines.extend(provider.settings.iter().map(|setting| {
        let need = if setting.required { "" } else { " (optional)" };
        let choices = if setting.choices.is_empty() {
            String::new()
        } else {
            format!(" [{}]", setting.choices.join(", "))
        };
        ("Scheme field", escaped(&format!("{}{need}: {}{choices}", setting.name, setting.hint)))
    }));
    facts(&lines)
}
