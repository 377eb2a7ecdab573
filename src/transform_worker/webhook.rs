//! The object that a script gets, and what it has changed in the one that it returns.

use std::collections::BTreeMap;

use hookshelf_shared::outbound::Edits;
use hookshelf_shared::transform::protocol::{Changes, Input, gunzip, without_bom};
use rquickjs::function::This;
use rquickjs::{Coerced, Ctx, Exception, Function, Object, Result, Value};
use serde::de::IgnoredAny;
use serde_json::Map;

const LARGEST_UNPACKED: usize = 32 << 20;
/// No integer with fewer digits is too large for a double.
const LONG_NUMBER_DIGITS: usize = 16;
const EXACT_PARSE: &str = r"text => JSON.parse(text, (key, value, { source }) =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value)";

pub struct Webhook<'js, 'a> {
    ctx: Ctx<'js>,
    pub object: Object<'js>,
    request: &'a Edits,
    body: Option<&'a str>,
    /// The payload as JSON, before the script ran.
    payload_json: Option<String>,
    /// Set if the payload is a form's fields.
    form: Option<Value<'js>>,
}

fn parse_json<'js>(ctx: &Ctx<'js>, json: &str) -> Result<Value<'js>> {
    if json.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= LONG_NUMBER_DIGITS) {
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
fn form_as_json(body: &[u8]) -> String {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(body) {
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
    pub fn new(ctx: &Ctx<'js>, input: &'a Input, bytes: &'a [u8]) -> Result<Self> {
        allow_big_integers_in_json(ctx)?;
        let unpacked = gunzip(bytes, LARGEST_UNPACKED).filter(|it| it.is_whole);
        let content = without_bom(unpacked.as_ref().map_or(bytes, |unpacked| &unpacked.bytes));
        let json =
            str::from_utf8(content).ok().filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let content_type =
            input.request.headers.get("content-type").map(|it| it.to_ascii_lowercase()).unwrap_or_default();
        let is_form = json.is_none() && content_type.starts_with("application/x-www-form-urlencoded");
        let payload = match json {
            Some(json) => parse_json(ctx, json)?,
            None if is_form => ctx.json_parse(form_as_json(content))?,
            None => Value::new_null(ctx.clone()),
        };
        let object: Object<'js> = ctx.json_parse(serde_json::to_vec(input).unwrap_or_default())?.get()?;
        let body = str::from_utf8(bytes).ok();
        match body {
            Some(text) => object.set("body", text)?,
            None => object.set("body", rquickjs::Null)?,
        }
        object.set("payload", payload.clone())?;
        object.set("cancel", false)?;
        let (payload_json, form) = (to_json(ctx, &payload)?, is_form.then_some(payload));
        Ok(Self { ctx: ctx.clone(), object, request: &input.request, body, payload_json, form })
    }

    fn refuse<T>(&self, problem: &str) -> Result<T> {
        Err(Exception::throw_type(&self.ctx, problem))
    }

    /// `None` if it is cancelled. A field that the result lacks counts as unchanged.
    pub fn changes(&self, returned: Value<'js>) -> Result<Option<(Changes, Vec<u8>)>> {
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
        let mut body = self.text(&returned, "body")?.filter(|text| Some(text.as_str()) != self.body);
        if body.is_none() {
            body = self.changed_payload(&returned)?;
            if body.is_some()
                && request
                    .headers
                    .get("content-type")
                    .is_none_or(|it| Some(it) == self.request.headers.get("content-type"))
            {
                request.headers.insert("content-type".into(), "application/json".into());
            }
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
        Ok(to_json(&self.ctx, &payload)?
            .filter(|json| is_new_object || Some(json) != self.payload_json.as_ref()))
    }
}
