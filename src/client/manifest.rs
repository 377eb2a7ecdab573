//! Reads the TOML file of `hookshelf apply` into the API's JSON, and remembers where each field stood.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow};
use heck::ToLowerCamelCase;
use hookshelf_process::settings::is_quoted;
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Tables whose keys are the user's own, not fields.
const FREE_KEYS: [&str; 2] = [".headers", ".filter.body"];
/// `transformFile = "a.js"` stands for `transform` with that file's text, and so for the others.
const FROM_FILES: [&str; 4] = ["transform", "ca", "clientCertificate", "clientKey"];
/// Variables' values are hidden in output only from this length on. Shorter ones would match ordinary words.
const SHORTEST_HIDDEN: usize = 6;

/// Whether a word of it is like `$NAME`, in a field where that is never meant as it stands.
fn has_bare_variable(text: &str, path: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    let is_free_text =
        [".filter", ".response"].iter().any(|free| path.contains(free)) || path.ends_with(".name");
    !is_free_text
        && text.split([' ', '/', '=', '@', ':']).any(|word| word.strip_prefix('$').is_some_and(is_name))
}

/// TOML has a variable only in a string, so the field's name must tell that a number is meant.
fn takes_number(path: &str) -> bool {
    let name = path.rsplit('.').next().and_then(|last| last.split('[').next()).unwrap_or_default();
    let is_numeric = name.starts_with("max") || name.ends_with("Ms") || name.ends_with("Seconds");
    (is_numeric || ["factor", "status", "retryOn"].contains(&name))
        && !FREE_KEYS.iter().any(|free| path.contains(free))
        && !path.contains(".filter")
}

pub(super) struct Manifest {
    name: String,
    source: String,
    /// Where each field starts, by its path as the API names it in an error.
    offsets: HashMap<String, usize>,
    /// The variables that were used, with their values.
    variables: Vec<(String, String)>,
}

impl Manifest {
    pub(super) fn read(file: &Path) -> anyhow::Result<(Self, Value)> {
        let name = file.display().to_string();
        let source =
            std::fs::read_to_string(file).with_context(|| format!("cannot read {name} as UTF-8 text"))?;
        let mut manifest =
            Self { name, source: source.clone(), offsets: HashMap::new(), variables: Vec::new() };
        // toml's own display would quote the line, which may hold a secret.
        let root = DeTable::parse(&source)
            .map_err(|error| manifest.error_at(error.span().map_or(0, |span| span.start), error.message()))?;
        let fields = manifest.table(root.get_ref(), "")?;
        if let Some(stray) = fields.keys().find(|key| *key != "endpoints") {
            return Err(manifest.error_in(stray, &format!("{stray}: each endpoint goes under [[endpoints]]")));
        }
        if fields.is_empty() {
            return Err(manifest.error_at(0, "it describes no endpoint; start one with [[endpoints]]"));
        }
        Ok((manifest, fields.into()))
    }

    fn error_at(&self, offset: usize, problem: &str) -> anyhow::Error {
        let line = self.source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        anyhow!("{}, line {line}: {}", self.name, self.hide_variables(problem))
    }

    /// An error that points to the field's line or, if the field is absent, to the line of the table that lacks it.
    pub(super) fn error_in(&self, field: &str, problem: &str) -> anyhow::Error {
        let mut paths = std::iter::successors(Some(field), |path| Some(&path[..path.rfind(['.', '['])?]));
        self.error_at(paths.find_map(|path| self.offsets.get(path)).copied().unwrap_or(0), problem)
    }

    /// Replaces each variable's value in `text` with `${NAME}`. A variable may have put a secret where the API does not
    /// mask it, such as in a URL's query.
    pub(super) fn hide_variables(&self, text: &str) -> String {
        let mut hidden: Vec<_> =
            self.variables.iter().filter(|(_, value)| value.len() >= SHORTEST_HIDDEN).collect();
        // One value may contain another, and the rest of it must not be left showing.
        hidden.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        hidden
            .iter()
            .fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("${{{name}}}")))
    }

    fn table(&mut self, table: &DeTable<'_>, path: &str) -> anyhow::Result<Map<String, Value>> {
        let has_free_keys = FREE_KEYS.iter().any(|free| path.contains(free));
        let mut fields = Map::new();
        for (key, value) in table {
            let name =
                if has_free_keys { key.get_ref().to_string() } else { key.get_ref().to_lower_camel_case() };
            let from_file =
                name.strip_suffix("File").filter(|field| !has_free_keys && FROM_FILES.contains(field));
            let (is_file, name) = (from_file.is_some(), from_file.unwrap_or(&name).to_owned());
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            self.offsets.insert(path.clone(), key.span().start);
            let value = match value.get_ref() {
                DeValue::String(file) if is_file => {
                    self.file_text(file).map_err(|problem| self.error_in(&path, &problem))?
                }
                // In a script, `${` belongs to JavaScript.
                DeValue::String(script) if name == "transform" && !has_free_keys => script.as_ref().into(),
                _ => self.value(value, &path)?,
            };
            if fields.insert(name, value).is_some() {
                return Err(self.error_in(&path, &format!("{path} is set twice")));
            }
        }
        Ok(fields)
    }

    fn value(&mut self, value: &Spanned<DeValue<'_>>, path: &str) -> anyhow::Result<Value> {
        let converted = match value.get_ref() {
            DeValue::String(text) if has_bare_variable(text, path) => Err(format!(
                "{path} would be taken as it stands; write a variable as ${{NAME}}, with the braces"
            )),
            DeValue::String(text) if text.contains("${") && takes_number(path) => {
                self.expand(text).and_then(|text| {
                    text.trim()
                        .parse()
                        .map(Value::Number)
                        .map_err(|_| format!("{path} must come to a number"))
                })
            }
            DeValue::String(text) => self.expand(text).map(Value::from),
            DeValue::Boolean(truth) => Ok((*truth).into()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map(Value::from)
                .map_err(|error| error.to_string()),
            // From its digits, since a filter compares every one of them.
            DeValue::Float(number) => (number.as_str().trim_start_matches('+').parse().map(Value::Number))
                .map_err(|_| "this is no finite number".into()),
            DeValue::Datetime(time) => Ok(time.to_string().into()),
            DeValue::Table(table) => Ok(self.table(table, path)?.into()),
            DeValue::Array(items) => {
                let item = |(index, item): (usize, &Spanned<DeValue<'_>>)| {
                    let path = format!("{path}[{index}]");
                    self.offsets.insert(path.clone(), item.span().start);
                    self.value(item, &path)
                };
                Ok(items.iter().enumerate().map(item).collect::<anyhow::Result<_>>()?)
            }
        };
        converted.map_err(|problem| self.error_at(value.span().start, &problem))
    }

    /// The path counts from the manifest's folder.
    fn file_text(&mut self, file: &str) -> Result<Value, String> {
        let path = Path::new(&self.name).with_file_name("").join(self.expand(file)?);
        std::fs::read_to_string(&path)
            .map(Value::from)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))
    }

    /// Puts each variable's value in place of `${NAME}` or `${NAME:-default}`. `$${` stands for `${`.
    fn expand(&mut self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (name, after) = after.split_once('}').ok_or("a ${ has no }; write $${ for a plain one")?;
            let (name, default) =
                name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
            if default.is_some_and(|default| default.contains("${")) {
                return Err(format!("the default of {name} cannot hold another variable"));
            }
            let Some(value) =
                std::env::var(name).ok().filter(|value| !value.trim_end_matches('\r').is_empty())
            else {
                expanded.extend([
                    before,
                    default.ok_or_else(|| format!("the variable {name} is not set, or is empty"))?,
                ]);
                rest = after;
                continue;
            };
            // An environment file that was saved on Windows leaves a carriage return.
            let value = value.trim_end_matches(['\r', '\n']);
            if is_quoted(value) {
                return Err(format!(
                    "the value of {name} is in quotes, as --env-file leaves them; remove them"
                ));
            }
            expanded.extend([before, value]);
            self.variables.push((name.into(), value.into()));
            rest = after;
        }
        Ok(expanded + rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_contains_another_is_hidden_whole() {
        let variables =
            [("A", "secret-one"), ("B", "secret-one-more")].map(|(a, b)| (a.into(), b.into())).into();
        let manifest =
            Manifest { name: String::new(), source: String::new(), offsets: HashMap::new(), variables };
        assert_eq!(manifest.hide_variables("secret-one-more secret-one"), "${B} ${A}");
    }
}
