//! Counts requests and replies on the wire, with serde_json rather than the scanner under test.

use std::collections::{BTreeMap, BTreeSet};

use mcp_proto::Limits;
use serde_json::{Value, value::RawValue};

/// What one session owes its peer.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Whether the revision agreed on has batches.
    pub(crate) batches: bool,
    limits: Limits,
    accounts: BTreeMap<String, Account>,
    /// Lines that we cannot read. The session may still find one id in each.
    unreadable: usize,
    our_requests: BTreeSet<String>,
}

/// The replies that one id must still get, and those that it may.
#[derive(Debug, Default)]
struct Account {
    owed: usize,
    allowed: usize,
}

impl Ledger {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    pub(crate) fn received(&mut self, line: &[u8]) {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let text = str::from_utf8(line).ok().filter(|_| line.len() <= self.limits.max_message_size);
        let text = text.unwrap_or_default().trim_start_matches('\u{feff}');
        // A byte order mark may be skipped or refused.
        let is_binding = text.len() == line.len();
        if serde_json::from_str::<&RawValue>(text).is_err() {
            self.receive_embedded(text);
        }
        match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(batch) => batch
                .into_iter()
                .for_each(|entry| self.receive_one(entry.get(), is_binding && self.batches)),
            // What is too deep goes unchecked, so the rest of its batch may still be answered.
            Err(_) if text.matches(['[', '{']).count() > self.limits.max_depth => {
                self.unreadable += text.matches('{').count();
            }
            Err(_) => self.receive_one(text, is_binding),
        }
    }

    /// Takes one line of output, without its newline.
    pub(crate) fn sent(&mut self, line: &str) {
        for message in check_message(line) {
            let Some(id) = message.id() else { continue };
            if message.has("method") {
                assert!(self.our_requests.insert(id), "an id is used again in {line}");
                continue;
            }
            let account = self.accounts.entry(id).or_default();
            account.owed = account.owed.saturating_sub(1);
            let allowance = match account.allowed {
                0 => &mut self.unreadable,
                _ => &mut account.allowed,
            };
            *allowance = allowance.checked_sub(1).unwrap_or_else(|| panic!("{line} is not owed"));
            let agreed = message.object("result").and_then(|result| result.text("protocolVersion"));
            self.batches = agreed.map_or(self.batches, |revision| revision == "2025-03-26");
        }
    }

    pub(crate) fn assert_settled(&self) {
        for (id, account) in &self.accounts {
            assert_eq!(account.owed, 0, "request {id} has no reply");
        }
    }

    /// A client may take a message from among stray output, but need not.
    fn receive_embedded(&mut self, line: &str) {
        for (at, _) in line.match_indices('{') {
            let mut values =
                serde_json::Deserializer::from_str(&line[at..]).into_iter::<&RawValue>();
            if let Some(Ok(object)) = values.next() {
                self.receive_one(object.get(), false);
            }
        }
    }

    fn receive_one(&mut self, text: &str, is_binding: bool) {
        let Some(message) = Object::parse(text) else { return self.unreadable += 1 };
        let method = message.text("method").filter(|_| message.is_rpc());
        if let Some(id) = message.id() {
            let account = self.accounts.entry(id).or_default();
            account.allowed += 1;
            account.owed += usize::from(is_binding && method.is_some());
        } else if method.as_deref() == Some("notifications/cancelled")
            && let Some(id) = message.object("params").and_then(|params| params.name("requestId"))
        {
            let account = self.accounts.entry(id).or_default();
            account.owed = account.owed.saturating_sub(1);
        }
    }
}

/// Panics unless `line` is a JSON-RPC message, or a batch of them.
pub(crate) fn check_message(line: &str) -> Vec<Object<'_>> {
    assert!(!line.contains(['\r', '\n']), "{line:?} is not one line");
    let entries = match serde_json::from_str::<Vec<&RawValue>>(line) {
        Ok(batch) => batch.into_iter().map(RawValue::get).collect(),
        Err(_) => vec![line],
    };
    assert!(!entries.is_empty(), "a batch is empty");
    let read = |entry| Object::parse(entry).filter(Object::is_message);
    let messages = entries.into_iter().map(read).collect::<Option<_>>();
    messages.unwrap_or_else(|| panic!("{line} is not JSON-RPC"))
}

/// Members stay unparsed, since JSON may hold what a `Value` cannot, such as `1e999`.
pub(crate) struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    fn is_rpc(&self) -> bool {
        self.text("jsonrpc").as_deref() == Some("2.0")
    }

    fn is_message(&self) -> bool {
        let is_valid = match ["method", "result", "error"].map(|key| self.has(key)) {
            [true, false, false] => {
                self.text("method").is_some()
                    && self.has("id") == self.id().is_some()
                    && (!self.has("params") || self.is_object("params"))
            }
            [false, true, false] => self.id().is_some() && self.is_object("result"),
            [false, false, true] => self.object("error").is_some_and(|error| {
                error.raw("code").parse::<i64>().is_ok() && error.text("message").is_some()
            }),
            _ => false,
        };
        is_valid && self.is_rpc()
    }

    fn id(&self) -> Option<String> {
        self.name("id")
    }

    /// One spelling for each string or number.
    fn name(&self, key: &str) -> Option<String> {
        let integer = self.raw(key).parse::<i64>().ok().map(Value::from);
        let value = integer.or_else(|| serde_json::from_str(self.raw(key)).ok())?;
        (value.is_string() || value.is_number()).then(|| value.to_string())
    }

    fn text(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.raw(key)).ok()
    }

    fn object(&self, key: &str) -> Option<Self> {
        Self::parse(self.raw(key))
    }

    fn is_object(&self, key: &str) -> bool {
        self.raw(key).starts_with('{')
    }

    fn raw(&self, key: &str) -> &'a str {
        self.0.get(key).map_or("", |value| value.get())
    }
}
