//! Recognises credentials in a request: hookshelf's own, which are never kept, and other people's, by their names.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use super::{Headers, MASK, Secret};

pub const SESSION_COOKIE: &str = "hookshelf_session";
/// Every named token starts with this, so that secret scanners and people can recognise one.
pub const TOKEN_PREFIX: &str = "hookshelf_";
const TOKEN_DIGITS: usize = 64;
/// The cookie's name starts with it too.
static PREFIX_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(TOKEN_PREFIX));
/// A header or a parameter holds a credential if a word of its name ends in one of these.
const CREDENTIAL_WORDS: [&str; 16] = [
    "auth",
    "authentication",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "jwt",
    "key",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "session",
    "token",
];
/// With one of these words it only describes a credential, or is public.
const HARMLESS_WORDS: [&str; 9] =
    ["algo", "event", "id", "idempotency", "public", "pusher", "timestamp", "type", "version"];

/// Such as `Authorization`, `X-Api-Key` or `access_token`.
pub fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = || name.split(['-', '_', '.']);
    let is_harmless = words().any(|word| HARMLESS_WORDS.contains(&word))
        && !name.ends_with("secret")
        && !name.ends_with("id-token");
    !is_harmless && words().any(|word| CREDENTIAL_WORDS.iter().any(|known| word.ends_with(known)))
}

/// The tokens of hookshelf's own that stand in a text.
fn own_tokens<'t>(text: &'t [u8], admin: Option<&'t Secret>) -> impl Iterator<Item = &'t [u8]> {
    let named =
        PREFIX_FINDER.find_iter(text).filter_map(|at| text.get(at..at + TOKEN_PREFIX.len() + TOKEN_DIGITS));
    let admin =
        admin.map(|token| token.expose().as_bytes()).filter(|token| memmem::find(text, token).is_some());
    named.filter(|token| token[TOKEN_PREFIX.len()..].iter().all(u8::is_ascii_hexdigit)).chain(admin)
}

/// Masks hookshelf's own tokens, such as one that was pasted into a URL.
pub fn mask_own_tokens(text: &mut String, admin: Option<&Secret>) {
    let tokens: Vec<String> =
        own_tokens(text.as_bytes(), admin).map(|token| String::from_utf8_lossy(token).into()).collect();
    tokens.iter().for_each(|token| *text = text.replace(token, MASK));
}

impl Headers {
    /// Removes the dashboard's cookie, and each header that holds one of hookshelf's tokens. A browser or a script that
    /// works with hookshelf may well send those to an endpoint too.
    pub fn remove_own_credentials(&mut self, admin: Option<&Secret>) {
        let has_any = |text: &[u8]| {
            PREFIX_FINDER.find_iter(text).any(|at| text[at..].starts_with(SESSION_COOKIE.as_bytes()))
                || own_tokens(text, admin).next().is_some()
        };
        if !has_any(&self.0) {
            return;
        }
        self.replace_values(|name, value| match name {
            _ if !has_any(value) => Some(value.into()),
            "cookie" => {
                let others: Vec<&[u8]> =
                    value.split(|byte| *byte == b';').filter(|pair| !has_any(pair)).collect();
                Some(others.join(&b';').trim_ascii().to_vec()).filter(|rest| !rest.is_empty())
            }
            _ => None,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_known_by_name() {
        for name in [
            "Authorization",
            "proxy-authorization",
            "Set-Cookie",
            "X-API-Key",
            "apikey",
            "X-Auth",
            "x-id-token",
        ] {
            assert!(names_credential(name), "{name}");
        }
        for name in
            ["Idempotency-Key", "X-Event-Key", "X-Hub-Signature", "Paypal-Auth-Algo", "X-Key-Id", "Author"]
        {
            assert!(!names_credential(name), "{name}");
        }
    }

    #[test]
    fn only_our_own_are_removed() {
        let (admin, named) =
            (Secret::new("made-up-admin-token-for-tests"), format!("hookshelf_{}", "a".repeat(64)));
        let mut headers = Headers::from_iter([
            ("cookie", "hookshelf_session=1; theme=dark"),
            ("cookie", "hookshelf_session=2"),
            ("authorization", &format!("Bearer {}", admin.expose())),
            ("x-token", &named),
            ("x-repository", "hookshelf_docs"),
        ]);
        headers.remove_own_credentials(Some(&admin));
        assert_eq!(headers.shown(), [["cookie", "theme=dark"], ["x-repository", "hookshelf_docs"]]);
    }
}
