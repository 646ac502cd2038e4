//! A page on a client, and its way to its server.

use mcp_proto_extensions::apps::{PageRequest, check_page_call};
use mcp_service::{
    CallError, Client, ErrorCode, Hosted, HostedServer, RpcError,
    serde_json::{self, Value},
    types::{CallToolResult, ReadResourceResult, Resource, Tool},
};
use serde::Serialize;

use super::{AppError, Page, ToolSettings};

/// A tool's page, tied to the server that it came from.
///
/// Draw [`Self::page`] in a sandboxed frame, answer the frame's `ui/` messages, and give its other
/// requests to [`Self::answer`]. They reach no other server, and only tools that are for apps.
#[derive(Clone, Debug)]
pub struct App {
    page: Page,
    server: Server,
}

impl App {
    /// Fetches the page of one of this client's tools. `None` if the tool has no page.
    pub async fn open(client: &Client, tool: &Tool) -> Result<Option<Self>, AppError> {
        Self::fetch(Server::Client(client.clone()), tool).await
    }

    /// Fetches the page of a host's tool, from that tool's server.
    pub async fn open_hosted(tool: &Hosted<Tool>) -> Result<Option<Self>, AppError> {
        Self::fetch(Server::Hosted(tool.server().clone()), tool.item()).await
    }

    /// The document and its settings.
    pub fn page(&self) -> &Page {
        &self.page
    }

    /// Answers a `tools/call` or a `resources/read` of the page. Other methods are not found.
    pub async fn answer(&self, method: &str, params: &Value) -> Result<Value, RpcError> {
        let result = match PageRequest::parse(method, params)? {
            PageRequest::CallTool { name, arguments } => {
                self.call_tool(&name, arguments).await.map(serde_json::to_value)
            }
            PageRequest::ReadResource { uri } => {
                self.read_resource(&uri).await.map(serde_json::to_value)
            }
        };
        let result = result.inspect_err(|error| {
            tracing::warn!(page = self.page.uri(), method, ?error, "a page's request failed");
        });
        result?.map_err(|error| RpcError::internal(error.to_string()))
    }

    /// Calls a tool for the page, if its server lists it as one for apps. The name takes no prefix.
    ///
    /// A host looks in its cached list. A client has no cache, and lists the tools for each call.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<CallToolResult, AppError> {
        match &self.server {
            Server::Client(client) => {
                let call = client.call_tool(name, arguments).task_if_required();
                check_page_call(name, &client.list_tools().await?).map_err(AppError::Refused)?;
                Ok(call.await?)
            }
            Server::Hosted(server) => {
                let call = server.call_tool(name, arguments).task_if_required();
                let tools = server.list_all_tools().await?;
                check_page_call(name, tools.iter().map(Hosted::item)).map_err(AppError::Refused)?;
                Ok(call.await?)
            }
        }
    }

    /// Reads a resource of its server for the page.
    pub async fn read_resource(&self, uri: &str) -> Result<ReadResourceResult, AppError> {
        self.server.read(uri).await
    }

    /// The server need not have declared the extension: those on the official package do not.
    async fn fetch(server: Server, tool: &Tool) -> Result<Option<Self>, AppError> {
        let Some(uri) = ToolSettings::of(tool)?.page else { return Ok(None) };
        let mut page = Page::read(&uri, &server.read(&uri).await?)?;
        if page.needs_listing() {
            match server.listed(&uri).await {
                Ok(Some(listed)) => page.fall_back_on(&listed),
                // A server need not list its pages, and may have nothing else to list.
                Ok(None) => {}
                Err(error) if is_unknown_method(&error) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(origin) = page.settings().invalid_origins().next() {
            tracing::warn!(page = uri, origin, "a page names what is not an origin; it is ignored");
        }
        Ok(Some(Self { page, server }))
    }
}

#[derive(Clone, Debug)]
enum Server {
    Client(Client),
    Hosted(HostedServer),
}

impl Server {
    async fn read(&self, uri: &str) -> Result<ReadResourceResult, AppError> {
        Ok(match self {
            Self::Client(client) => client.read_resource(uri).await?,
            Self::Hosted(server) => server.read_resource(uri).await?,
        })
    }

    async fn listed(&self, uri: &str) -> Result<Option<Resource>, AppError> {
        Ok(match self {
            Self::Client(client) => {
                client.list_resources().await?.into_iter().find(|it| it.uri == uri)
            }
            Self::Hosted(server) => {
                let resources = server.list_resources().await?;
                resources.iter().map(Hosted::item).find(|it| it.uri == uri).cloned()
            }
        })
    }
}

fn is_unknown_method(error: &AppError) -> bool {
    matches!(error.call_error(), Some(CallError::Rpc(it)) if it.code == ErrorCode::METHOD_NOT_FOUND)
}
