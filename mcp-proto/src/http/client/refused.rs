//! What a status that is no success means.

use std::fmt::Display;

use http::StatusCode;

use super::{
    body::Reader,
    job::{Job, Kind},
};
use crate::{CallError, ErrorCode, RequestId, RpcError, rpc::Quoted};

#[derive(Debug)]
pub(super) struct Refused {
    pub(super) status: StatusCode,
    pub(super) body: Reader,
    /// The JSON-RPC error in the body, with its id.
    pub(super) reply: Option<(Option<RequestId>, RpcError)>,
    /// Why a redirect was not followed.
    pub(super) not_followed: Option<String>,
}

impl Refused {
    /// The best account of it that there is.
    pub(super) fn detail(&self) -> String {
        match (&self.not_followed, &self.reply, self.body.start()) {
            (Some(why), ..) => why.clone(),
            (_, Some((_, error)), _) => Quoted(&error.message).to_string(),
            (.., start) if !start.is_empty() => Quoted(&start).to_string(),
            _ => self.status.canonical_reason().unwrap_or_default().into(),
        }
    }

    /// Whether it says that the session is unknown.
    pub(super) fn denies_session(&self, job: &Job) -> bool {
        match self.status.as_u16() {
            404 => true,
            // It may be the event that is gone.
            _ if job.is_resumed() => false,
            410 => true,
            // Dropping a session for every 400 would end the calls that run in it.
            400 => !self.is_about_request() && blames_session(&self.detail()),
            _ => false,
        }
    }

    /// Whether it says that the request was turned away unread, and for no fault of its own.
    pub(super) fn is_unread(&self, job: &Job) -> bool {
        matches!(self.status.as_u16(), 429 | 503) || self.denies_session(job)
    }

    /// Whether the same request may well succeed later.
    pub(super) fn is_passing(&self, kind: Kind) -> bool {
        match self.status.as_u16() {
            408 | 409 | 429 | 502..=504 => true,
            501 => false,
            // Calls wait for `initialized`, and a server that chokes on it would do so again.
            _ => self.status.is_server_error() && kind != Kind::Initialized,
        }
    }

    /// Whether a server of HTTP+SSE might refuse `initialize` like this.
    pub(super) fn suggests_sse(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 404..=406 | 415 | 501) && !self.is_about_request()
    }

    /// Whether it is the server's own word on the request, rather than a router's.
    fn is_about_request(&self) -> bool {
        let Some((id, error)) = &self.reply else { return false };
        id.as_ref().and_then(RequestId::as_ours).is_some()
            || matches!(error.code, ErrorCode::UNSUPPORTED_REVISION | ErrorCode::HEADER_MISMATCH)
            || error.offered_revisions().is_some()
    }
}

/// Such a status says nothing of the server's era or transport, or of what it thinks of the request.
pub(super) fn is_from_gateway(status: u16) -> bool {
    matches!(status, 300..=399 | 401 | 403 | 407 | 429 | 502..=504)
}

/// The phrases are those of the SDKs' examples. Any other mention of a session may be a tool's.
fn blames_session(text: &str) -> bool {
    const PHRASES: [&str; 5] = [
        "valid session",
        "missing session id",
        "mcp-session-id",
        "session not found",
        "unknown session",
    ];
    let text = text.to_ascii_lowercase();
    PHRASES.iter().any(|phrase| text.contains(phrase))
}

pub(super) fn not_resumed(why: impl Display) -> CallError {
    CallError::Transport(format!("the stream broke and could not be resumed: {why}"))
}
