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
//! | `replay` | `ReplayKeys`, `Tool::replay` and `Context::memo` |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

#[cfg(feature = "http")]
pub use http;
pub use mcp_proto::{
    self as proto, Answer, Ask, Call, CallError, CallId, Capabilities, Capability, Change, Choice,
    ErrorCode, Field, FieldKind, Form, FormBuilder, FormError, Format, Json, JsonObject, Limits,
    Method, Notification, Notify, Peer, Principal, Question, Reply, RequestId, Response, Revision,
    Revisions, RpcError, TaskMode, TraceContext, UnknownRevision, types,
};
pub use schemars;
pub use serde_json;

pub use crate::{
    client::{
        Asker, CallEvent, CallStream, Client, ClientBuilder, PendingCall, Subscription, TaskHandle,
    },
    error::{BuildError, Error},
    export::{Exportable, Functions, Provider},
    host::{
        Host, HostBuilder, HostError, Hosted, HostedServer, HostedSubscription, HostedTask,
        ItemKind, Listing, ServerKey, ServerState,
    },
    runtime::BoxFuture,
    server::{
        IntoContents, IntoPrompt, IntoToolResult, Next, Prompt, Resource, ResourceTemplate, Server,
        ServerBuilder, Structured, Tool, blocking,
        context::{
            Asking, ChannelClientRequester, ClientRequester, ClientTask, Context, Elicited,
            PendingQuestion, Questions,
        },
    },
};

#[cfg(feature = "http")]
pub use crate::{
    client::http::{Authorizer, Challenge, HttpTarget, Token, TokenRequest},
    server::http::{Guard, HttpBody, HttpOptions, HttpService},
    web::Web,
};

#[cfg(feature = "http")]
pub use mcp_proto::http::Refusal;

#[cfg(feature = "config")]
pub use crate::host::config::{ConfigError, HostConfig};

#[cfg(feature = "replay")]
pub use mcp_proto::ReplayKeys;

pub mod adapter;
/// What [`Server::usage`] reports.
pub mod budget {
    pub use mcp_proto::budget::{ByKind, Caller, Kind, Usage};
}
pub mod store;

mod client;
mod error;
mod export;
mod future;
mod host;
mod hub;
mod process;
mod pump;
mod random;
mod runtime;
mod schema;
mod server;
mod sync;
mod trace;
#[cfg(feature = "http")]
mod web;
