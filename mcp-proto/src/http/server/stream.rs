//! One of a session's streams, and the form that its response takes.

use std::mem;

use http::{Response, StatusCode, header::RETRY_AFTER};

use super::{Refusal, accept::Accept};
use crate::{
    ErrorCode, ServerSession, Session, StreamId,
    dialect::Scope,
    http::{JSON, parse_ours, response},
    message::Frame,
};

#[derive(Debug)]
pub(super) struct Stream {
    /// The serial number of the exchange that now carries it.
    pub(super) reader: Option<u64>,
    pub(super) form: Form,
    /// Only a stream that belongs to a session can be resumed.
    pub(super) scope: Scope,
    /// Messages taken from the session, a line each.
    pub(super) lines: Vec<u8>,
    /// The bytes that it held when they were last [counted](Self::count).
    pub(super) counted: usize,
    /// How many of its events have been given an id.
    pub(super) events: u64,
    pub(super) is_finished: bool,
    /// The code of the reply that finished it, if that was an error.
    error: Option<ErrorCode>,
    /// In seconds.
    retry_after: Option<u32>,
    /// Its response is to end early, for the client to come back for the rest.
    pub(super) is_hanging_up: bool,
    /// Its request never ends by itself, so it lasts only as long as its credentials.
    pub(super) listens: bool,
}

#[derive(Debug)]
pub(super) enum Form {
    /// No head has been sent, so the response may yet be plain JSON.
    Undecided { accept: Accept, has_request: bool },
    /// `unsent` has encoded events, which go before any new message.
    Events { unsent: Vec<u8> },
}

impl Form {
    pub(super) const GET: Self = Self::Undecided { accept: Accept::Both, has_request: false };
}

/// How a stream's response begins.
pub(super) enum Start {
    NotYet,
    Whole(Response<Vec<u8>>),
    NewEvents,
    ResumedEvents,
}

impl Stream {
    pub(super) fn new(form: Form, scope: Scope) -> Self {
        Self {
            reader: None,
            form,
            scope,
            lines: Vec::new(),
            counted: 0,
            events: 0,
            is_finished: false,
            error: None,
            retry_after: None,
            is_hanging_up: false,
            listens: false,
        }
    }

    /// Takes what the session has written to it.
    pub(super) fn pull(&mut self, session: &mut ServerSession, id: StreamId) {
        match session.poll_transmit(id, &mut self.lines) {
            Some(transmit) => {
                self.is_finished |= transmit.finished;
                self.error = transmit.error;
                self.retry_after = transmit
                    .retry_after
                    .and_then(|it| it.as_millis().div_ceil(1000).try_into().ok());
            }
            None => self.is_finished |= !session.is_sending(id),
        }
    }

    /// With `may_wait`, a response does not begin before its first message.
    pub(super) fn start(&mut self, may_wait: bool) -> Start {
        let empty = |status| Start::Whole(response(status, None, Vec::new()));
        let (accept, has_request) = match &self.form {
            Form::Undecided { accept, has_request } => (*accept, *has_request),
            // This is how an event source is told not to come back.
            Form::Events { unsent } if unsent.is_empty() && self.is_delivered() => {
                return empty(StatusCode::NO_CONTENT);
            }
            Form::Events { .. } => return Start::ResumedEvents,
        };
        if accept == Accept::Json && !self.keep_only_reply() {
            let wanted = "text/event-stream, since this call asks a question";
            return Start::Whole(Refusal::not_acceptable(wanted).into_response());
        }

        let status = self.status();
        let may_be_json =
            !self.is_hanging_up && (accept != Accept::Events || status != StatusCode::OK);
        let may_wait = accept == Accept::Json || (may_wait && !self.is_hanging_up);
        match memchr::memchr(b'\n', &self.lines) {
            None if self.is_finished && !has_request => empty(StatusCode::ACCEPTED),
            None if !self.is_finished && may_wait => Start::NotYet,
            Some(end) if self.is_finished && end + 1 == self.lines.len() && may_be_json => {
                self.lines.pop();
                let mut response = response(status, Some(JSON), mem::take(&mut self.lines));
                if let Some(seconds) = self.retry_after {
                    response.headers_mut().insert(RETRY_AFTER, seconds.into());
                }
                Start::Whole(response)
            }
            _ => Start::NewEvents,
        }
    }

    /// Brings its part of `total` up to date.
    pub(super) fn count(&mut self, total: &mut usize) {
        let unsent = if let Form::Events { unsent } = &self.form { unsent.len() } else { 0 };
        let bytes = self.lines.len() + unsent;
        *total = *total - mem::replace(&mut self.counted, bytes) + bytes;
    }

    /// Whether all its messages have been put in a response.
    pub(super) fn is_delivered(&self) -> bool {
        self.is_finished && self.lines.is_empty()
    }

    /// Drops the notifications, for which plain JSON has no room. Returns false if there is a question.
    fn keep_only_reply(&mut self) -> bool {
        for line in mem::take(&mut self.lines).split_inclusive(|byte| *byte == b'\n') {
            match parse_ours(line) {
                Frame::Notification { .. } => {}
                Frame::Request { .. } => return false,
                _ => self.lines.extend_from_slice(line),
            }
        }
        true
    }

    fn status(&self) -> StatusCode {
        match self.error {
            Some(ErrorCode::PARSE_ERROR | ErrorCode::INVALID_REQUEST) => StatusCode::BAD_REQUEST,
            // A legacy client takes any other status for a failure of the transport or the session.
            _ if self.scope == Scope::Session => StatusCode::OK,
            Some(ErrorCode::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(
                ErrorCode::HEADER_MISMATCH
                | ErrorCode::MISSING_CAPABILITY
                | ErrorCode::UNSUPPORTED_REVISION,
            ) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        }
    }
}
