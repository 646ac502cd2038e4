//! What the specification allows, in its own terms: dates, method names and paths of capabilities.
//!
//! It is written from each revision's `schema.json` and pages, and asks the library nothing.

use std::{collections::BTreeSet, ops::RangeInclusive};

use crate::support::{Capability, Capability::*, Value, json};

pub(super) const REVISIONS: [&str; 5] =
    ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN];
pub(super) const MODERN: &str = "2026-07-28";
const EXTENSION: &str = "extensions>io.modelcontextprotocol/tasks";

type During = RangeInclusive<&'static str>;
const ALWAYS: During = "2024-11-05"..=MODERN;
const LEGACY: During = "2024-11-05"..="2025-11-25";
const SINCE_JUNE: During = "2025-06-18"..=MODERN;
const SINCE_NOVEMBER: During = "2025-11-25"..=MODERN;
const NOVEMBER: During = "2025-11-25"..="2025-11-25";
const STATELESS: During = MODERN..=MODERN;

/// The revision that two sides end up with.
pub(super) fn agreed(client: &[&'static str], server: &[&'static str]) -> Option<&'static str> {
    let best = client.iter().copied().filter(|revision| server.contains(revision)).max()?;
    // `initialize` names only the client's newest, and a client leaves if it lacks the one offer
    // that comes back. So a gap in its set can hide a revision that both have.
    let asked = client.iter().copied().filter(|revision| *revision != MODERN).max();
    let is_hidden = server.iter().any(|offer| best < *offer && Some(*offer) <= asked);
    (!is_hidden).then_some(best)
}

/// How an application asks for a capability, its path, and the revisions that have it.
pub(super) type Offer = (Capability, &'static str, During);

pub(super) const SERVER_OFFERS: &[Offer] = &[
    (Tools, "tools", ALWAYS),
    (ToolsListChanged, "tools>listChanged", ALWAYS),
    (Prompts, "prompts", ALWAYS),
    (PromptsListChanged, "prompts>listChanged", ALWAYS),
    (Resources, "resources", ALWAYS),
    (ResourcesListChanged, "resources>listChanged", ALWAYS),
    (ResourcesSubscribe, "resources>subscribe", ALWAYS),
    (Logging, "logging", ALWAYS),
    (Completions, "completions", "2025-03-26"..=MODERN),
    (TasksList, "tasks>list", NOVEMBER),
    (TasksCancel, "tasks>cancel", NOVEMBER),
    (TasksTools, "tasks>requests>tools>call", NOVEMBER),
    (TasksExtension, EXTENSION, STATELESS),
];

pub(super) const CLIENT_OFFERS: &[Offer] = &[
    (Sampling, "sampling", ALWAYS),
    (SamplingTools, "sampling>tools", SINCE_NOVEMBER),
    (SamplingContext, "sampling>context", SINCE_NOVEMBER),
    (Elicitation, "elicitation", SINCE_JUNE),
    (ElicitationForm, "elicitation>form", SINCE_NOVEMBER),
    (ElicitationUrl, "elicitation>url", SINCE_NOVEMBER),
    (TasksList, "tasks>list", NOVEMBER),
    (TasksCancel, "tasks>cancel", NOVEMBER),
    (TasksSampling, "tasks>requests>sampling>createMessage", NOVEMBER),
    (TasksElicitation, "tasks>requests>elicitation>create", NOVEMBER),
];

/// What one side declares in one revision: every path, and every start of one.
#[derive(Debug, PartialEq)]
pub(super) struct Declared(BTreeSet<String>);

impl Declared {
    pub(super) fn by_server(offers: &[Offer], revision: &str) -> Self {
        let mut declared = Self(BTreeSet::new());
        for (_, path, during) in offers {
            // Whoever samples with tools still samples, in a revision that lacks the tools.
            let parent = path.split('>').next().unwrap();
            match (during.contains(&revision), parent) {
                (true, _) => declared.add(path),
                (false, "sampling") => declared.add(parent),
                (false, _) => {}
            }
        }
        declared
    }

    pub(super) fn by_client(offers: &[Offer], revision: &str) -> Self {
        let mut declared = Self::by_server(offers, revision);
        if revision == "2025-06-18" {
            // Here `elicitation` can only mean forms.
            let has = |wanted| offers.iter().any(|(capability, ..)| *capability == wanted);
            declared.0.remove("elicitation");
            if has(ElicitationForm) || has(Elicitation) && !has(ElicitationUrl) {
                declared.add("elicitation");
            }
        }
        // Our client always has roots, and can follow a modern task.
        declared.add("roots");
        declared.add(if revision == MODERN { EXTENSION } else { "roots>listChanged" });
        declared
    }

    pub(super) fn on_the_wire(capabilities: &Value) -> Self {
        let mut paths = BTreeSet::new();
        for (name, value) in capabilities.as_object().into_iter().flatten() {
            let is_flag = matches!(name.as_str(), "listChanged" | "subscribe");
            assert!(if is_flag { *value == true } else { value.is_object() }, "{name}: {value}");
            paths.insert(name.clone());
            paths.extend(Self::on_the_wire(value).0.iter().map(|rest| format!("{name}>{rest}")));
        }
        Self(paths)
    }

    pub(super) fn has(&self, path: &str) -> bool {
        match path {
            "" => true,
            // "An empty capabilities object is equivalent to declaring support for form mode only."
            "elicitation>form" if !self.has("elicitation>url") => self.has("elicitation"),
            _ => self.0.contains(path),
        }
    }

    fn add(&mut self, path: &str) {
        let ends = path.match_indices('>').map(|(at, _)| at).chain([path.len()]);
        self.0.extend(ends.map(|end| path[..end].to_owned()));
    }
}

/// A method, and for some revisions the capability that it needs. Other revisions lack it.
pub(super) struct Use(pub(super) &'static str, pub(super) &'static [(During, &'static str)]);

impl Use {
    pub(super) fn needs(&self, revision: &str) -> Option<&'static str> {
        self.1.iter().find(|(during, _)| during.contains(&revision)).map(|(_, path)| *path)
    }

    pub(super) fn is_allowed(&self, revision: &str, declared: &Declared) -> bool {
        self.needs(revision).is_some_and(|path| declared.has(path))
    }
}

/// The server must have declared these.
pub(super) const CLIENT_REQUESTS: &[Use] = &[
    Use("ping", &[(LEGACY, "")]),
    Use("server/discover", &[(STATELESS, "")]),
    Use("tools/list", &[(ALWAYS, "tools")]),
    Use("tools/call", &[(ALWAYS, "tools")]),
    Use("prompts/list", &[(ALWAYS, "prompts")]),
    Use("prompts/get", &[(ALWAYS, "prompts")]),
    Use("resources/list", &[(ALWAYS, "resources")]),
    Use("resources/templates/list", &[(ALWAYS, "resources")]),
    Use("resources/read", &[(ALWAYS, "resources")]),
    Use("resources/subscribe", &[(LEGACY, "resources>subscribe")]),
    Use("resources/unsubscribe", &[(LEGACY, "resources>subscribe")]),
    Use("subscriptions/listen", &[(STATELESS, "")]),
    Use("logging/setLevel", &[(LEGACY, "logging")]),
    Use("completion/complete", &[("2025-03-26"..=MODERN, "completions"), (ALWAYS, "")]),
    Use("tasks/get", &[(NOVEMBER, "tasks"), (STATELESS, EXTENSION)]),
    Use("tasks/result", &[(NOVEMBER, "tasks")]),
    Use("tasks/update", &[(STATELESS, EXTENSION)]),
    Use("tasks/cancel", &[(NOVEMBER, "tasks>cancel"), (STATELESS, EXTENSION)]),
    Use("tasks/list", &[(NOVEMBER, "tasks>list")]),
    Use("example/custom", &[(ALWAYS, "")]),
    Use("roots/list", &[]),
    Use("sampling/createMessage", &[]),
];

/// The sender must have declared these.
pub(super) const SERVER_NOTIFICATIONS: &[Use] = &[
    Use("notifications/message", &[(ALWAYS, "logging")]),
    Use("notifications/tools/list_changed", &[(ALWAYS, "tools>listChanged")]),
    Use("notifications/prompts/list_changed", &[(ALWAYS, "prompts>listChanged")]),
    Use("notifications/resources/list_changed", &[(ALWAYS, "resources>listChanged")]),
    Use("notifications/resources/updated", &[(ALWAYS, "resources>subscribe")]),
    Use("notifications/subscriptions/acknowledged", &[(STATELESS, "")]),
    Use("notifications/elicitation/complete", &[(NOVEMBER, "")]),
    Use("notifications/tasks/status", &[(NOVEMBER, "tasks")]),
    Use("notifications/tasks", &[(STATELESS, EXTENSION)]),
    Use("notifications/roots/list_changed", &[]),
];

pub(super) const CLIENT_NOTIFICATIONS: &[Use] = &[
    Use("notifications/roots/list_changed", &[(LEGACY, "roots>listChanged")]),
    Use("notifications/progress", &[(LEGACY, "")]),
    Use("notifications/tasks/status", &[(NOVEMBER, "tasks")]),
    Use("notifications/message", &[]),
];

/// A server's question in one of its variants.
pub(super) struct Asking {
    pub(super) name: &'static str,
    pub(super) method: Use,
    /// What the variant needs besides. A client refuses it as -32602 without that.
    pub(super) variant: &'static str,
    pub(super) params: Value,
    pub(super) answer: Value,
}

impl Asking {
    /// The error with which a client refuses it.
    pub(super) fn refusal(&self, revision: &str, client: &Declared) -> Option<i64> {
        match () {
            () if self.params["mode"] == "voice" => Some(-32602),
            () if !self.method.is_allowed(revision, client) => Some(-32601),
            () if !client.has(self.variant) => Some(-32602),
            () => None,
        }
    }
}

pub(super) fn questions() -> Vec<Asking> {
    let elicit = |name, variant, mut params: Value| {
        params["message"] = "?".into();
        let method = Use("elicitation/create", const { &[(SINCE_JUNE, "elicitation")] });
        Asking { name, method, variant, params, answer: json!({ "action": "decline" }) }
    };
    let sample = |name, variant, mut params: Value| {
        (params["messages"], params["maxTokens"]) = (json!([]), 1.into());
        let method = Use("sampling/createMessage", const { &[(ALWAYS, "sampling")] });
        let content = json!({ "type": "text", "text": "a" });
        let answer =
            json!({ "role": "assistant", "content": content, "model": "m", "stopReason": "a" });
        Asking { name, method, variant, params, answer }
    };
    let form = json!({ "type": "object", "properties": {} });
    vec![
        elicit("no mode", "elicitation>form", json!({ "requestedSchema": form })),
        elicit("form", "elicitation>form", json!({ "mode": "form", "requestedSchema": form })),
        elicit("url", "elicitation>url", json!({ "mode": "url", "url": "https://example.com" })),
        elicit("unknown mode", "", json!({ "mode": "voice" })),
        sample("sampling", "", json!({})),
        sample("tools", "sampling>tools", json!({ "tools": [] })),
        sample("tool choice", "sampling>tools", json!({ "toolChoice": {} })),
        Asking {
            name: "roots",
            method: Use("roots/list", const { &[(ALWAYS, "roots")] }),
            variant: "",
            params: json!({}),
            answer: json!({ "roots": [] }),
        },
    ]
}
