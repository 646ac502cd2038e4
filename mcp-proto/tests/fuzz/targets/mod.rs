//! The bodies of the fuzz targets. Each `run` takes any bytes, and panics if an invariant breaks.

pub mod client;
pub mod forms;
pub mod http;
pub mod operations;
pub mod record;
pub mod server;
pub mod sse;
pub mod uri_template;

mod support;
