//! Runs each script in a JavaScript context of its own, so that no run can leave anything for the next.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hookshelf_send::transform::protocol::{self, Changes, Fault, Job, MEMORY_LIMIT, Output};
use rquickjs::context::EvalOptions;
use rquickjs::context::intrinsic::{Date, Eval, Json, MapSet, Promise, RegExp};
use rquickjs::function::Rest;
use rquickjs::{Coerced, Context, Ctx, Exception, Function, Object, Runtime, Value};

use super::watchdog::{Shared, Watchdog};
use super::webhook::Webhook;

/// The name under which the script appears in a stack trace.
const FILE: &str = "transform";
const STACK_BYTES: usize = 1 << 20;
const MOST_LOG_LINES: usize = 100;
const LONGEST_TEXT: usize = 1000;

/// Setting up built-ins takes longer than most scripts do, so a script gets only the sets that it could use.
type BasicBuiltIns = (Eval, Json, RegExp);
type CommonBuiltIns = (Date, Eval, Json, MapSet, Promise, RegExp);
/// Parts of the names of the built-ins that are common but not basic, and of all that makes a promise.
const HINTS_OF_COMMON: [&str; 11] = [
    "Date",
    "Map",
    "Set",
    "Promise",
    "async",
    "Async",
    "await",
    "import",
    "AggregateError",
    "queueMicrotask",
    "Disposable",
];
/// Parts of the other built-ins' names, such as `Uint8Array`, and the ways to reach a global without spelling its name.
const HINTS_OF_OTHERS: [&str; 22] = [
    "8Array",
    "16Array",
    "32Array",
    "64Array",
    "ClampedArray",
    "ArrayBuffer",
    "DataView",
    "Atomics",
    "Proxy",
    "WeakRef",
    "FinalizationRegistry",
    "DOMException",
    "atob",
    "btoa",
    "performance",
    "globalThis",
    "this",
    "eval",
    "Function",
    "constructor",
    "prepareStackTrace",
    "\\u",
];

/// Makes sandboxes, one at a time. It is kept between runs, since it holds nothing that a script can reach.
pub(super) struct Engine {
    runtime: Runtime,
    /// No script runs in it. It keeps the built-ins' names and layouts alive, which makes new contexts a third cheaper.
    _template: Context,
    watchdog: Arc<Shared>,
}

/// New globals and built-ins, for one run.
pub(super) struct Sandbox {
    context: Context,
    logs: Rc<RefCell<Vec<String>>>,
    watchdog: Arc<Shared>,
}

fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(LONGEST_TEXT));
    text
}

/// As `console.log` shows it.
fn shown<'js>(ctx: &Ctx<'js>, value: &Value<'js>) -> String {
    let is_data = value.is_object() && !value.is_error() && !value.is_function();
    let json = is_data.then(|| ctx.json_stringify(value.clone()).ok()??.to_string().ok()).flatten();
    let text = json.or_else(|| Some(value.get::<Coerced<String>>().ok()?.0));
    // A value that cannot be shown is no reason to fail.
    let _ = ctx.catch();
    shortened(text.unwrap_or_else(|| value.type_name().into()))
}

fn add_console<'js>(ctx: &Ctx<'js>, logs: Rc<RefCell<Vec<String>>>) -> rquickjs::Result<()> {
    let log = Function::new(ctx.clone(), move |ctx: Ctx<'js>, Rest(values): Rest<Value<'js>>| {
        if logs.borrow().len() < MOST_LOG_LINES {
            let words: Vec<String> =
                values.iter().take(MOST_LOG_LINES).map(|value| shown(&ctx, value)).collect();
            logs.borrow_mut().push(shortened(words.join(" ")));
        }
    })?;
    let console = Object::new(ctx.clone())?;
    ["log", "info", "warn", "error", "debug"]
        .into_iter()
        .try_for_each(|name| console.set(name, log.clone()))?;
    ctx.globals().set("console", console)
}

fn limited_runtime(watchdog: Arc<Shared>) -> rquickjs::Result<Runtime> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MEMORY_LIMIT);
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_interrupt_handler(Some(Box::new(move || watchdog.is_out_of_time.load(Ordering::Relaxed))));
    Ok(runtime)
}

impl Engine {
    pub(super) fn new(watchdog: &Watchdog) -> rquickjs::Result<Self> {
        let runtime = limited_runtime(watchdog.shared())?;
        Ok(Self {
            _template: Context::custom::<CommonBuiltIns>(&runtime)?,
            runtime,
            watchdog: watchdog.shared(),
        })
    }

    pub(super) fn sandbox_for(&self, script: &str) -> rquickjs::Result<Sandbox> {
        let has_any = |hints: &[&str]| hints.iter().any(|hint| script.contains(hint));
        let context = if has_any(&HINTS_OF_OTHERS) {
            // QuickJS gives `DOMException` only to a runtime's first full context.
            Context::full(&limited_runtime(self.watchdog.clone())?)?
        } else if has_any(&HINTS_OF_COMMON) {
            Context::custom::<CommonBuiltIns>(&self.runtime)?
        } else {
            Context::custom::<BasicBuiltIns>(&self.runtime)?
        };
        let logs = Rc::<RefCell<_>>::default();
        context.with(|ctx| add_console(&ctx, logs.clone()))?;
        Ok(Sandbox { context, logs, watchdog: self.watchdog.clone() })
    }

    /// Frees a sandbox, and says whether the engine can be used again. It cannot if the script left callbacks
    /// queued, since they would run during the next script.
    pub(super) fn clear(&self, sandbox: Sandbox) -> bool {
        drop(sandbox);
        self.runtime.run_gc();
        !self.runtime.is_job_pending()
    }
}

impl Sandbox {
    /// Gives the script's result, and the new body if it made one.
    pub(super) fn run(&self, job: &Job, body: &[u8]) -> (Output, Vec<u8>) {
        let result =
            self.context.with(|ctx| call_handler(&ctx, job, body).map_err(|error| self.explain(&ctx, error)));
        let (result, body) = match result {
            Ok(Some((changes, body))) => (Ok(Some(changes)), body),
            Ok(None) => (Ok(None), Vec::new()),
            Err(problem) => (Err(Fault::Script(problem)), Vec::new()),
        };
        (Output { result, logs: self.logs.take(), is_spent: false }, body)
    }

    fn explain(&self, ctx: &Ctx<'_>, error: rquickjs::Error) -> String {
        let thrown = ctx.catch();
        let text = if error.is_exception() { shown(ctx, &thrown) } else { error.to_string() };
        let problem = if self.watchdog.is_out_of_time.load(Ordering::Relaxed) {
            protocol::out_of_time()
        } else if text.ends_with("out of memory")
            || text == "null"
            || matches!(error, rquickjs::Error::Allocation)
        {
            // With no room even for an error, the engine throws null.
            format!("it used more than its limit of {} MiB of memory", MEMORY_LIMIT >> 20)
        } else {
            text
        };
        let stack = thrown.into_exception().and_then(|exception| exception.stack()).unwrap_or_default();
        let line =
            stack.split(&format!("{FILE}:")).nth(1).and_then(|rest| rest.split([':', ')', '\n']).next());
        line.map_or(problem.clone(), |line| format!("line {line}: {problem}"))
    }
}

fn call_handler<'js>(ctx: &Ctx<'js>, job: &Job, body: &[u8]) -> rquickjs::Result<Option<(Changes, Vec<u8>)>> {
    // It is made first, so that the script cannot have changed what makes it.
    let webhook = job.input.as_ref().map(|input| Webhook::new(ctx, input, body)).transpose()?;
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(FILE.into()));
    ctx.eval_with_options::<(), _>(job.script.trim_start_matches('\u{feff}'), options)?;
    let handler = match ctx.globals().get::<_, Value<'js>>("handler")?.into_function() {
        // One that is declared with `const` is no property of the global object.
        None => ctx.eval("typeof handler === 'function' ? handler : undefined")?,
        declared => declared,
    };
    let handler =
        handler.ok_or_else(|| Exception::throw_message(ctx, "it must define function handler(webhook)"))?;
    let Some(webhook) = webhook else { return Ok(None) };
    let mut returned: Value<'js> = handler.call((webhook.object.clone(),))?;
    if let Some(promise) = returned.as_promise() {
        returned = promise.finish()?;
    }
    webhook.changes(returned)
}
