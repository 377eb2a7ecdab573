//! The settings for single sign-on, and the rule that gives a person a role.

use hookshelf_base::Secret;
use hookshelf_core::model::Role;

use super::variables::Variables;
use super::{SettingError, parse_public_url};

/// Strongest first. A listener owns destinations, which takes a named token.
const ROLES: [Role; 4] = [Role::Admin, Role::Operator, Role::Viewer, Role::Monitor];

#[derive(Clone, Debug)]
pub struct Oidc {
    /// Without a final slash, which some providers' names for themselves do have.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Secret,
    roles: Vec<(Audience, Role)>,
}

#[derive(Clone, Debug)]
enum Audience {
    Group(String),
    Domain(String),
    Email(String),
}

/// What the identity provider vouches for.
pub struct Person<'a> {
    pub groups: Vec<&'a str>,
    pub verified_email: Option<&'a str>,
    /// Whether the owner of the address's domain has a say in the account.
    pub is_managed: bool,
}

impl Oidc {
    /// The strongest among those that match.
    pub fn role_of(&self, person: &Person<'_>) -> Option<Role> {
        let email = person.verified_email.unwrap_or_default();
        let matches = |audience: &Audience| match audience {
            Audience::Group(group) => person.groups.contains(&group.as_str()),
            Audience::Domain(domain) => {
                person.is_managed
                    && email.rsplit_once('@').is_some_and(|(_, own)| own.eq_ignore_ascii_case(domain))
            }
            Audience::Email(address) => email.eq_ignore_ascii_case(address),
        };
        ROLES
            .into_iter()
            .find(|role| self.roles.iter().any(|(audience, given)| given == role && matches(audience)))
    }

    pub fn needs_groups(&self) -> bool {
        self.roles.iter().any(|(audience, _)| matches!(audience, Audience::Group(_)))
    }
}

fn parse_rule(text: &str) -> Option<(Audience, Role)> {
    let (audience, role) = text.rsplit_once('=')?;
    let (kind, name) = audience.split_once(':')?;
    let name = Some(name.trim()).filter(|name| !name.is_empty())?;
    let audience = match kind.trim().to_ascii_lowercase().as_str() {
        "group" => Audience::Group(name.into()),
        "domain" => Audience::Domain(super::parse_host(name.trim_start_matches('@'))?),
        "email" if name.contains('@') => Audience::Email(name.into()),
        _ => return None,
    };
    Some((audience, ROLES.into_iter().find(|known| known.to_string().eq_ignore_ascii_case(role.trim()))?))
}

pub(super) fn read(variables: &mut Variables) -> Result<Option<Oidc>, SettingError> {
    const RULES: &str = "rules separated by commas, such as group:sre=admin,domain:example.com=viewer,email:a@example.com=operator. \
                         The roles are admin, operator, viewer and monitor";
    let issuer = variables.parsed("OIDC_ISSUER", "the identity provider's URL", |text| {
        parse_public_url(text.trim_end_matches("/.well-known/openid-configuration"))
    })?;
    let client_id = variables.parsed("OIDC_CLIENT_ID", "text", |text| Some(text.to_owned()))?;
    let client_secret =
        variables.secret(["OIDC_CLIENT_SECRET", "OIDC_CLIENT_SECRET_FILE"], "text", |_| true)?;
    let roles = variables.list("OIDC_ROLES", RULES, parse_rule)?;
    if issuer.is_none() && client_id.is_none() && client_secret.is_none() && roles.is_none() {
        return Ok(None);
    }
    let missing =
        |name: &'static str| SettingError::new(name, "set along with the other HOOKSHELF_OIDC_* variables");
    Ok(Some(Oidc {
        issuer: issuer.ok_or(missing("OIDC_ISSUER"))?,
        client_id: client_id.ok_or(missing("OIDC_CLIENT_ID"))?,
        client_secret: client_secret.ok_or(missing("OIDC_CLIENT_SECRET"))?,
        roles: roles.ok_or(missing("OIDC_ROLES"))?,
    }))
}
