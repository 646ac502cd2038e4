//! What a page may ask of its server.

use mcp_proto::{
    JsonObject, Method, RpcError,
    types::{CallTool, ReadResource, Tool},
};
use serde_json::Value;

/// A page's request that is for its server.
///
/// It has nothing else that the page sent: `_meta`, a task or the state of a round would speak for
/// the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PageRequest {
    /// `tools/call`. See [`check_page_call`].
    CallTool {
        /// The tool's name.
        name: String,
        /// Its arguments.
        arguments: JsonObject,
    },
    /// `resources/read`.
    ReadResource {
        /// Which one.
        uri: String,
    },
}

impl PageRequest {
    /// Reads a request, or gives the error to answer the page with.
    pub fn parse(method: &str, params: &Value) -> Result<Self, RpcError> {
        let invalid = |what| RpcError::invalid_params(format!("`{method}` needs {what}"));
        let string = |member| params[member].as_str().map(String::from);
        match method {
            CallTool::NAME => Ok(Self::CallTool {
                name: string("name").ok_or_else(|| invalid("a string as `name`"))?,
                arguments: match &params["arguments"] {
                    Value::Null => JsonObject::new(),
                    Value::Object(arguments) => arguments.clone(),
                    _ => return Err(invalid("an object as `arguments`")),
                },
            }),
            ReadResource::NAME => Ok(Self::ReadResource {
                uri: string("uri").ok_or_else(|| invalid("a string as `uri`"))?,
            }),
            _ => Err(RpcError::method_not_found(method)),
        }
    }
}

/// Fails unless a page may call the tool `name`, given all the tools of the page's own server.
///
/// One that is not listed is refused, since nothing says who it is for.
pub fn check_page_call<'a>(
    name: &str,
    tools: impl IntoIterator<Item = &'a Tool>,
) -> Result<(), RpcError> {
    let mut named = tools.into_iter().filter(|tool| tool.name == name).peekable();
    if named.peek().is_none() {
        return Err(RpcError::tool_not_found(name));
    }
    if !named.all(Tool::is_for_apps) {
        let why = format!(r#"a page may not call {name:?}, whose visibility lacks "app""#);
        return Err(RpcError::invalid_params(why));
    }
    Ok(())
}
