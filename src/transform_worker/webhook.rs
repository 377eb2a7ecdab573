//! The object that a script gets, and what it has changed in the one that it returns.

use std::collections::BTreeMap;

use hookshelf_base::Headers;
use hookshelf_base::body::{Body, without_bom};
use hookshelf_core::outbound::Edits;
use hookshelf_send::transform::protocol::{Changes, Input};
use rquickjs::function::This;
use rquickjs::{Coerced, Ctx, Exception, Function, Object, Result, Value};
use serde::de::IgnoredAny;
use serde_json::Map;

use super::numbers::{has_long_number, with_numbers_as_sent};

const EXACT_PARSE: &str = r"text => JSON.parse(text, (key, value, { source }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value)";

pub(super) struct Webhook<'js, 'a> {
    ctx: Ctx<'js>,
    pub object: Object<'js>,
    request: &'a Edits,
    /// As text, if it is that.
    body: Option<String>,
    /// Set if the text is JSON.
    json: Option<String>,
    /// The payload as JSON, before the script ran.
    payload_json: Option<String>,
    /// Set if the payload is a form's fields.
    form: Option<Value<'js>>,
}

fn parse_json<'js>(ctx: &Ctx<'js>, json: &str) -> Result<Value<'js>> {
    if has_long_number(json) {
        ctx.eval::<Function<'js>, _>(EXACT_PARSE)?.call((json,))
    } else {
        ctx.json_parse(json)
    }
}

/// Has `JSON.stringify` write a `BigInt` as a number. It is a native function, since compiling one costs more.
fn allow_big_integers_in_json<'js>(ctx: &Ctx<'js>) -> Result<()> {
    let to_json = |ctx: Ctx<'js>, This(Coerced(digits)): This<Coerced<String>>| -> Result<Value<'js>> {
        ctx.globals().get::<_, Object<'js>>("JSON")?.get::<_, Function<'js>>("rawJSON")?.call((digits,))
    };
    let prototype: Object<'js> = ctx.globals().get::<_, Object<'js>>("BigInt")?.get("prototype")?;
    prototype.set("toJSON", Function::new(ctx.clone(), to_json)?)
}

/// A name that is repeated gets a list.
fn form_as_json(body: &Body<'_>) -> String {
    let mut fields = Map::new();
    for (name, value) in body.fields() {
        match fields.entry(name).or_insert(serde_json::Value::Null) {
            first @ serde_json::Value::Null => *first = value.into(),
            serde_json::Value::Array(values) => values.push(value.into()),
            only => *only = vec![only.take(), value.into()].into(),
        }
    }
    serde_json::Value::Object(fields).to_string()
}

fn to_json<'js>(ctx: &Ctx<'js>, value: &Value<'js>) -> Result<Option<String>> {
    ctx.json_stringify(value.clone())?.map(|json| json.to_string()).transpose()
}

impl<'js, 'a> Webhook<'js, 'a> {
    pub(super) fn new(ctx: &Ctx<'js>, input: &'a Input, bytes: &'a [u8]) -> Result<Self> {
        allow_big_integers_in_json(ctx)?;
        let content = Body::read(&Headers::from_iter(&input.request.headers), bytes);
        let text = str::from_utf8(content.bytes()).ok().filter(|_| content.unreadable().is_none());
        let json = text.and_then(|text| str::from_utf8(without_bom(text.as_bytes())).ok());
        let json = json.filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let is_form = json.is_none() && content.is_form() && content.unreadable().is_none();
        let payload = match json {
            Some(json) => parse_json(ctx, json)?,
            None if is_form => ctx.json_parse(form_as_json(&content))?,
            None => Value::new_null(ctx.clone()),
        };
        let object: Object<'js> = ctx.json_parse(serde_json::to_vec(input).unwrap_or_default())?.get()?;
        match text {
            Some(text) => object.set("body", text)?,
            None => object.set("body", rquickjs::Null)?,
        }
        object.set("payload", payload.clone())?;
        object.set("cancel", false)?;
        let (payload_json, form) = (to_json(ctx, &payload)?, is_form.then_some(payload));
        let (body, json) = (text.map(String::from), json.map(String::from));
        Ok(Self { ctx: ctx.clone(), object, request: &input.request, body, json, payload_json, form })
    }

    fn refuse<T>(&self, problem: &str) -> Result<T> {
        Err(Exception::throw_type(&self.ctx, problem))
    }

    /// `None` if it is cancelled. A field that the result lacks counts as unchanged.
    pub(super) fn changes(&self, returned: Value<'js>) -> Result<Option<(Changes, Vec<u8>)>> {
        let Some(returned) = returned.into_object().filter(|it| !it.is_array()) else {
            return self.refuse("handler must return the webhook");
        };
        if returned.get::<_, Coerced<bool>>("cancel")?.0 {
            return Ok(None);
        }
        let mut request = Edits {
            method: self.text(&returned, "method")?.unwrap_or_else(|| self.request.method.clone()),
            path: self.text(&returned, "path")?.unwrap_or_else(|| self.request.path.clone()),
            query: self.text(&returned, "query")?.unwrap_or_else(|| self.request.query.clone()),
            headers: self.headers(&returned)?,
        };
        let mut body = self.text(&returned, "body")?.filter(|text| Some(text) != self.body.as_ref());
        let declared = self.request.headers.get("content-type");
        let content_type = if body.is_some() {
            // The new text is UTF-8, whatever the old one was.
            declared.and_then(|it| {
                Some(format!("{}charset=utf-8", &it[..it.to_ascii_lowercase().find("charset=")?]))
            })
        } else {
            body = self.changed_payload(&returned)?;
            body.as_ref().map(|_| "application/json".into())
        };
        if request.headers.get("content-type").is_none_or(|it| Some(it) == declared) {
            request.headers.extend(content_type.map(|it| ("content-type".into(), it)));
        }
        Ok(Some((Changes { request, has_new_body: body.is_some() }, body.unwrap_or_default().into())))
    }

    fn text(&self, returned: &Object<'js>, name: &str) -> Result<Option<String>> {
        match returned.get::<_, Option<Value<'js>>>(name)?.map(Value::into_string) {
            Some(None) => self.refuse(&format!("webhook.{name} must be a string")),
            text => text.flatten().map(|text| text.to_string()).transpose(),
        }
    }

    fn headers(&self, returned: &Object<'js>) -> Result<BTreeMap<String, String>> {
        let object = match returned.get::<_, Option<Value<'js>>>("headers")?.map(Value::into_object) {
            None => return Ok(self.request.headers.clone()),
            Some(Some(object)) if !object.is_array() => object,
            Some(_) => return self.refuse("webhook.headers must be an object"),
        };
        let mut headers = BTreeMap::new();
        for header in object.props::<String, Option<Coerced<String>>>() {
            if let (name, Some(Coerced(value))) = header? {
                headers.insert(name.to_ascii_lowercase(), value);
            }
        }
        Ok(headers)
    }

    /// A form's fields that were put in a new object count as changed, which is how a script asks for them as JSON.
    fn changed_payload(&self, returned: &Object<'js>) -> Result<Option<String>> {
        let payload: Value<'js> = returned.get("payload")?;
        let is_new_object = self.form.as_ref().is_some_and(|form| *form != payload);
        let changed = to_json(&self.ctx, &payload)?
            .filter(|json| is_new_object || Some(json) != self.payload_json.as_ref());
        Ok(changed.map(|changed| match (&self.json, &self.payload_json) {
            (Some(sent), Some(seen)) => with_numbers_as_sent(changed, sent, seen),
            _ => changed,
        }))
    }
}
