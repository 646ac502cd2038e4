//! The Model Context Protocol as a pure state machine.
//!
//! A [`ClientSession`] or a [`ServerSession`] takes bytes and gives back bytes and events. It owns
//! negotiation, correlation, timeouts, tasks and the rules of elicitation, for all five revisions.
//! It has no I/O, clock, randomness, threads or futures, so it runs anywhere, and the same inputs
//! always give the same outputs. For an async API, use `mcp-tokio`.
//!
//! This server asks before it acts. The same code serves a plain call and a task in 2025-11-25,
//! and rounds of questions and a task in 2026-07-28:
//!
//! ```
//! use mcp_proto::{types::*, *};
//!
//! /// Gives the session what was read, and returns what is to be written.
//! fn drive(server: &mut ServerSession, now: Now, input: &[u8]) -> Vec<u8> {
//!     server.handle_bytes(now, input);
//!     if server.poll_timeout().is_some_and(|at| at <= now.mono) {
//!         server.handle_timeout(now);
//!     }
//!     while let Some(event) = server.poll_event() {
//!         match event {
//!             ServerEvent::Call(call) if call.method() == CallTool::NAME => {
//!                 // This fails, harmlessly, if the caller cannot follow a task.
//!                 let _ = server.start_task(now, call.id());
//!                 let form = Form::builder().required("sure", Field::boolean()).build().unwrap();
//!                 server.ask(now, call.id(), Elicit::form("Are you sure?", form));
//!             }
//!             ServerEvent::Call(call) => {
//!                 server.respond(now, call.id(), Err(RpcError::method_not_found(call.method())));
//!             }
//!             ServerEvent::Answered { call, answer, .. } => {
//!                 let sure = matches!(answer, Ok(Answer::Elicit(ElicitResult { content: Some(form), .. }))
//!                     if form["sure"] == true);
//!                 let result = CallToolResult::from(if sure { "Done" } else { "Left alone" });
//!                 server.respond(now, call, Ok(result.into()));
//!             }
//!             _ => {}
//!         }
//!     }
//!     let mut output = Vec::new();
//!     server.poll_transmit(StreamId::MAIN, &mut output);
//!     output
//! }
//!
//! # let entropy = Entropy::new(|bytes| bytes.fill(7));
//! let config = ServerConfig::new(Implementation::new("careful", "1.0"), entropy)
//!     .capabilities([Capability::Tools, Capability::TasksTools, Capability::TasksExtension].into_iter().collect());
//! let mut server = ServerSession::new(config);
//! let output = drive(&mut server, Now::default(), b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n");
//! assert_eq!(output, b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n");
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

pub use crate::{
    ambient::{Entropy, Now},
    audit::AuditEntry,
    capability::{Capabilities, Capability},
    client::{
        ClientConfig, ClientEvent, ClientSession, Freshness, InputId, Request, Response, TaskMode,
    },
    ending::{EndReason, RequestEnd},
    error::CallError,
    form::{Choice, Field, FieldKind, Form, FormBuilder, FormError, Format},
    incoming::{AskId, Call, Reply, ServerEvent, ToolRules, ToolStart},
    json::{Json, JsonObject},
    limits::Limits,
    message::Message,
    method::is_standard_method,
    peer::Peer,
    question::{Answer, Ask, Question},
    relay::{Attribution, Takes},
    revision::{Revision, Revisions, UnknownRevision},
    rpc::{ErrorCode, Method, Notification, Notify, RequestId, RpcError},
    server::{ServerConfig, ServerSession},
    session::{CallId, Session, StreamId, Transmit},
    target::Target,
    topic::Change,
    trace_context::TraceContext,
    uri_template::{InvalidTemplate, UriTemplate},
    user::{Principal, User},
};

#[cfg(feature = "replay")]
pub use crate::replay::ReplayKeys;

pub mod budget;
pub mod extension;
pub mod http;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod types;

mod ambient;
mod audit;
mod capability;
mod client;
mod collections;
mod dialect;
mod ending;
mod error;
mod fit;
mod follower;
mod form;
mod incoming;
mod json;
mod limits;
mod message;
mod method;
mod mirror;
mod peer;
mod question;
mod relay;
#[cfg(feature = "replay")]
mod replay;
mod revision;
mod rpc;
mod server;
mod session;
mod settings;
mod target;
mod task_support;
mod topic;
mod trace_context;
mod uri_template;
mod user;
mod wire;
