//! Model Context Protocol servers and clients as futures, for any runtime.
//!
//! This crate runs the application's handlers and callbacks around the pure sessions of
//! [`mcp_proto`]. It opens no socket and starts no thread: a runtime crate such as `mcp-tokio` does
//! that, and re-exports everything here.
//!
//! | Feature | Adds |
//! |---|---|
//! | `json-schema` (default) | Checking arguments and results against all of JSON Schema |
//! | `config` | `HostConfig` |
//! | `http` | `HttpService`, `HttpTarget`, `Guard`, `Authorizer` and `Web` |
//! | `hyper` | The listener that the runtime crates use |
//! | `opentelemetry` | `Telemetry` |
//! | `rate-limit` | `RateLimit` |
//! | `replay` | `ReplayKeys`, `Tool::replay` and `Context::memo` |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

#[cfg(feature = "http")]
pub use http;
pub use mcp_proto::{
    self as proto, Answer, Ask, AuditEntry, Call, CallError, CallId, Capabilities, Capability,
    Change, Choice, EndReason, ErrorCode, Field, FieldKind, Form, FormBuilder, FormError, Format,
    Json, JsonObject, Limits, Method, Notification, Notify, Peer, Principal, Question, Reply,
    RequestEnd, RequestId, Response, Revision, Revisions, RpcError, TaskMode, TraceContext,
    UnknownRevision, User, types,
};
#[cfg(feature = "opentelemetry")]
pub use opentelemetry;
pub use schemars;
pub use serde_json;

pub use crate::{
    client::{
        Asker, CallEvent, CallStream, Client, ClientBuilder, PendingCall, Subscription, TaskHandle,
        TestClient,
    },
    error::{BuildError, Error},
    export::{Exportable, FunctionCall, Functions, Provider},
    gateway::{Gateway, GatewayBuilder},
    host::{
        Decision, Host, HostBuilder, HostError, Hosted, HostedServer, HostedSubscription,
        HostedTask, Listing, ProposedCall, ServerKey, ServerState, StateChanges,
    },
    item::{Item, ItemKind},
    runtime::BoxFuture,
    server::{
        IntoContents, IntoPrompt, IntoToolResult, Module, Next, Prompt, Resource, ResourceTemplate,
        Server, ServerBuilder, Structured, Tool, blocking,
        context::{
            Asking, ChannelClientRequester, ClientRequester, ClientTask, Context, Elicited,
            PendingQuestion, Questions,
        },
        with_state,
    },
};

#[cfg(feature = "http")]
pub use crate::{
    client::http::{Authorizer, Challenge, HttpTarget, Token, TokenRequest},
    server::http::{Guard, HttpBody, HttpOptions, HttpService, Probe},
    web::Web,
};

#[cfg(feature = "http")]
pub use mcp_proto::http::Refusal;

#[cfg(feature = "config")]
pub use crate::host::config::{ConfigError, HostConfig};

#[cfg(feature = "opentelemetry")]
pub use crate::telemetry::Telemetry;

#[cfg(feature = "rate-limit")]
pub use crate::server::RateLimit;

#[cfg(feature = "replay")]
pub use mcp_proto::ReplayKeys;

pub mod adapter;
/// What [`Server::usage`] reports.
pub mod budget {
    pub use mcp_proto::budget::{ByKind, Caller, Kind, Usage};
}
pub mod extension;
pub mod store;

mod agent;
mod client;
mod error;
mod export;
mod future;
mod gateway;
mod host;
mod hub;
mod item;
mod process;
mod pump;
mod random;
mod runtime;
mod schema;
mod server;
mod sync;
#[cfg(feature = "opentelemetry")]
mod telemetry;
mod trace;
#[cfg(feature = "http")]
mod web;
