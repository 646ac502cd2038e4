//! The rules of Streamable HTTP in both eras, for any HTTP stack.
//!
//! A server passes each request through a [`Gate`], which says which session it is for. Each
//! [`ServerSession`](crate::ServerSession) has its [`Exchanges`], which turn its streams into
//! responses. A client has a [`Transport`], which turns its session's streams into requests.

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header::CONTENT_TYPE};

pub use self::{
    client::{Action, ExchangeId, Transport},
    server::{Exchange, Exchanges, Gate, Head, Purpose, Refusal, Route, StreamOptions},
};
pub use crate::mirror::{InvalidMirror, Mirrors};
use crate::{Limits, Message, message::Frame};

mod client;
mod server;
pub mod sse;

/// The header that names a legacy session.
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
/// What a client accepts in reply to a POST.
const JSON_OR_EVENTS: &str = "application/json, text/event-stream";

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// A media type without its parameters.
fn essence(media_type: &[u8]) -> &[u8] {
    media_type.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii()
}

fn has_content_type(headers: &HeaderMap, wanted: &str) -> bool {
    let is_wanted = |given: &[u8]| essence(given).eq_ignore_ascii_case(wanted.as_bytes());
    headers.get(CONTENT_TYPE).is_some_and(|given| {
        // A header that was set twice may arrive as a list.
        let mut listed = given.as_bytes().split(|byte| *byte == b',');
        given == wanted || is_wanted(given.as_bytes()) || listed.all(is_wanted)
    })
}

fn parse_ours(message: &[u8]) -> Frame {
    // The limits are for what a peer sends, not for what we do.
    let limits = Limits { max_message_size: usize::MAX, max_depth: 1024, ..Limits::default() };
    Message::parse(message, &limits).frame
}

#[inline]
fn response<B>(status: StatusCode, content_type: Option<&'static str>, body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    if let Some(kind) = content_type {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    }
    response
}
