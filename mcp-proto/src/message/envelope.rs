//! Finds the members of an envelope in one pass, and says what kind of message they make.

use super::{Frame, Invalid, Shape};
use crate::{
    ErrorCode, Notification, RequestId, RpcError,
    json::{Json, Malformed, Scanner, Span, unquote},
    method::{self, Rule, Side},
    rpc::{Body, Index, Quoted},
};

#[derive(Default)]
pub(super) struct Envelope {
    jsonrpc: Span,
    id: Span,
    method: Span,
    params: Span,
    result: Span,
    error: Span,
    /// Set on meeting the key, in case its value is cut off.
    is_response: bool,
    outcome_is_object: bool,
    /// The body that `index` is of. A message may have several, and then this is the last.
    indexed: Span,
    index: Index,
}

impl Envelope {
    pub(super) fn scan(&mut self, scanner: &mut Scanner<'_>) -> Result<Span, Malformed> {
        if scanner.peek() != Some(b'{') {
            return scanner.value();
        }
        scanner.object(|scanner, key| {
            match key {
                "jsonrpc" => self.jsonrpc = scanner.value()?,
                "id" => {
                    let id = scanner.value()?;
                    // A number at the very end may be the first digits of another id.
                    scanner.peek().ok_or(Malformed)?;
                    self.id = id;
                }
                "method" => self.method = scanner.value()?,
                "params" => self.params = self.scan_body(scanner)?,
                "result" | "error" => {
                    self.is_response = true;
                    self.outcome_is_object |= scanner.peek() == Some(b'{');
                    if key == "result" {
                        self.result = self.scan_body(scanner)?;
                    } else {
                        self.error = scanner.value()?;
                    }
                }
                _ => _ = scanner.value()?,
            }
            Ok(())
        })
    }

    fn scan_body(&mut self, scanner: &mut Scanner<'_>) -> Result<Span, Malformed> {
        self.indexed = self.index.scan(scanner)?;
        Ok(self.indexed)
    }

    fn body(&self, scanned: &Scanner<'_>, span: Span) -> Body {
        let json = scanned.share(span);
        if span == self.indexed { Body::indexed(json, self.index.clone()) } else { Body::new(json) }
    }

    pub(super) fn frame(&self, scanned: &Scanner<'_>, text: &str) -> Result<Frame, RpcError> {
        if !self.has_version(text) {
            return Err(RpcError::invalid_request(r#"a message needs "jsonrpc": "2.0""#));
        }
        let id = RequestId::from_json(self.id.of(text));
        if !self.has_method(text) {
            return Ok(Frame::Response { id, result: self.outcome(scanned, text)? });
        }

        let method = unquote(self.method.of(text))
            .ok_or_else(|| RpcError::invalid_request("`method` must be a string"))?;
        let method = method::intern(&method);
        let params = match self.params.of(text) {
            "" | "null" | "[]" => Body::default(),
            params if params.starts_with('{') => self.body(scanned, self.params),
            _ => return Err(RpcError::invalid_request("`params` must be an object")),
        };
        match id {
            Some(id) => Ok(Frame::Request { id, method, params }),
            None if self.id.is_empty() => Ok(Frame::Notification { method, params }),
            // A peer that has one struct for all messages writes a null id in a notification.
            None if self.id.of(text) == "null" && method.starts_with("notifications/") => {
                Ok(Frame::Notification { method, params })
            }
            None => Err(RpcError::invalid_request("`id` must be a string or a number")),
        }
    }

    /// Whether the message is a response or a notification, as far as has been scanned.
    pub(super) fn is_one_way(&self) -> bool {
        self.is_response || self.id.is_empty()
    }

    fn outcome(
        &self,
        scanned: &Scanner<'_>,
        text: &str,
    ) -> Result<Result<Body, RpcError>, RpcError> {
        match (self.result.of(text), self.error.of(text)) {
            ("", "") => Err(RpcError::invalid_request("a message needs a method, result or error")),
            (result, "" | "null") if result.starts_with('{') => {
                Ok(Ok(self.body(scanned, self.result)))
            }
            (_, "" | "null") => Err(RpcError::invalid_request("`result` must be an object")),
            (_, error) => match Json::share(error).parse() {
                Ok(parsed) if error.starts_with('{') => Ok(Err(parsed)),
                _ => Err(RpcError::invalid_request(format!(
                    "its error has no code: {}",
                    Quoted(error)
                ))),
            },
        }
    }

    pub(super) fn invalid(&self, text: &str, error: RpcError) -> Invalid {
        // A log in JSON may have `id` and `error` members too, so a response needs more than those.
        let is_rpc = !self.jsonrpc.is_empty() || self.outcome_is_object;
        let is_json = error.code != ErrorCode::PARSE_ERROR;
        let shape = match (self.has_version(text), self.has_method(text)) {
            (true, false) if self.has_empty_result(text) => Shape::Empty,
            (_, false) if self.is_response && is_rpc => Shape::Response,
            (true, false) if is_json && self.params.is_empty() => Shape::Bare,
            (true, true) if !self.id.is_empty() => Shape::Request,
            (false, true) if self.is_question(text) => Shape::Request,
            (true, true) if self.params_are_the_fault(text) => Shape::Notification,
            _ => Shape::Unclear,
        };
        let (id, unread) = (RequestId::from_json(self.id.of(text)), self.unread(text));
        Invalid { id, shape, error, embedded: Vec::new(), unread }
    }

    fn unread(&self, text: &str) -> Option<Box<Notification>> {
        let is_notification = self.has_version(text) && self.id.is_empty();
        let method = unquote(self.method.of(text)).filter(|_| is_notification)?;
        let params = Some(self.params.of(text)).filter(|it| it.starts_with('{')).unwrap_or("{}");
        Some(Notification::raw(method.into_owned(), Json::share(params)).into())
    }

    /// Whether it has an id and a server's method, and so is a request although it lacks `jsonrpc`.
    fn is_question(&self, text: &str) -> bool {
        let method = unquote(self.method.of(text)).filter(|_| !self.id.is_empty());
        method.is_some_and(|method| Rule::is_sent_by(Side::Server, &method))
    }

    fn has_empty_result(&self, text: &str) -> bool {
        matches!((self.result.of(text), self.error.of(text)), ("null" | "[]", "" | "null"))
    }

    fn params_are_the_fault(&self, text: &str) -> bool {
        !self.params.is_empty() && self.method.of(text).starts_with('"')
    }

    /// A peer that has one struct for all messages may write a null `method` in a response.
    fn has_method(&self, text: &str) -> bool {
        match self.method.of(text) {
            "null" => !self.is_response,
            method => !method.is_empty(),
        }
    }

    fn has_version(&self, text: &str) -> bool {
        let version = self.jsonrpc.of(text);
        version == r#""2.0""# || unquote(version).as_deref() == Some("2.0")
    }
}
