//! Model Context Protocol servers and clients as futures, for any runtime.
//!
//! This crate runs the application's handlers and callbacks around the pure sessions of
//! [`mcp_proto`]. It opens no socket and starts no thread: a runtime crate such as `mcp-tokio` does
//! that, and re-exports everything here.

#![forbid(unsafe_code)]

#[cfg(feature = "http")]
pub use http;
pub use mcp_proto::{
    self as proto, Answer, Ask, Call, CallError, Capabilities, Capability, Change, Choice,
    ErrorCode, Field, FieldKind, Form, FormBuilder, FormError, Format, Json, JsonObject, Limits,
    Method, Notification, Notify, Peer, Principal, Question, Reply, Response, Revision, Revisions,
    RpcError, TaskMode, TraceContext, types,
};
pub use schemars;
pub use serde_json;

pub use crate::{
    client::{
        Asker, CallEvent, CallStream, Client, ClientBuilder, PendingCall, Subscription, TaskHandle,
    },
    context::{
        Asking, ChannelClientRequester, ClientRequester, ClientTask, Context, Elicited,
        PendingQuestion, Questions,
    },
    error::{BuildError, Error},
    export::{Exportable, Functions, Provider},
    future::BoxFuture,
    host::{
        Host, HostBuilder, HostError, Hosted, HostedServer, HostedSubscription, HostedTask,
        ItemKind, Listing, ServerKey, ServerState,
    },
    server::{
        IntoContents, IntoPrompt, IntoToolResult, Next, Prompt, Resource, ResourceTemplate, Server,
        ServerBuilder, Structured, Tool, blocking,
    },
};

#[cfg(feature = "http")]
pub use crate::{
    client::http::{Authorizer, Challenge, HttpTarget, Token, TokenRequest},
    server::http::{Guard, HttpBody, HttpOptions, HttpService},
    web::Web,
};

#[cfg(feature = "config")]
pub use crate::host::config::{ConfigError, HostConfig};

#[cfg(feature = "replay")]
pub use mcp_proto::ReplayKeys;

pub mod adapter;
pub mod store;

mod client;
mod context;
mod error;
mod export;
mod future;
mod host;
mod hub;
mod process;
mod pump;
mod schema;
mod server;
mod sync;
mod trace;
#[cfg(feature = "http")]
mod web;
