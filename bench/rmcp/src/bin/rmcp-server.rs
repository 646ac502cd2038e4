//! rmcp's server, with the options that make it cheapest while it can still ask questions.

use std::{net::TcpListener, sync::LazyLock};

use axum::serve::ListenerExt;
use bench_common::{ServerOptions, block_on};
use clap::Parser;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    handler::server::{router::tool::ToolRouter, tool::InputResponses, wrapper::Parameters},
    model::*,
    service::RequestContext,
    tool, tool_handler, tool_router,
    transport::{
        io::stdio_pipes,
        streamable_http_server::{
            StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
        },
    },
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Confirm {
    confirm: bool,
}

rmcp::elicit_safe!(Confirm);

#[derive(Clone)]
struct Bench;

// Built once: stateless HTTP makes a new handler for every request.
static TOOLS: LazyLock<ToolRouter<Bench>> = LazyLock::new(Bench::tool_router);

#[tool_router]
impl Bench {
    #[tool]
    async fn echo(&self, Parameters(Text { text }): Parameters<Text>) -> String {
        text
    }

    /// rmcp has one API for each era. A retry runs the handler again, so this keeps no state.
    #[tool]
    async fn ask(
        &self,
        Parameters(Text { text }): Parameters<Text>,
        InputResponses(answers): InputResponses,
        cx: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let is_confirmed = if cx.protocol_version() != Some(ProtocolVersion::V_2026_07_28) {
            matches!(cx.peer.elicit(text.clone()).await, Ok(Some(Confirm { confirm: true })))
        } else if let Some(answer) = answers.as_ref().and_then(|answers| answers.get("q")) {
            answer["action"] == "accept" && answer["content"]["confirm"] == true
        } else {
            let form = ElicitationSchema::builder().required_bool("confirm").build_unchecked();
            let question = ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
                meta: None,
                message: text,
                requested_schema: form,
            });
            let questions = [("q".into(), InputRequest::Elicitation(question))];
            return Ok(InputRequiredResult::from_input_requests(questions.into()).into());
        };
        let text = if is_confirmed { text } else { String::new() };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

#[tool_handler(router = TOOLS)]
impl ServerHandler for Bench {}

fn main() -> bench_common::Result {
    let options = ServerOptions::parse();
    block_on(options.pool, async {
        match options.listener()? {
            Some(listener) => http(listener).await,
            None => Ok(Bench.serve(stdio_pipes()).await?.waiting().await.map(drop)?),
        }
    })
}

async fn http(listener: TcpListener) -> bench_common::Result {
    let config =
        StreamableHttpServerConfig::default().with_json_response(true).with_sse_retry(None);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    let service = StreamableHttpService::new(|| Ok(Bench), sessions.into(), config);
    let app = axum::Router::new().route_service("/mcp", service);
    // Nagle's algorithm would stall a reply that is written in pieces.
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, app.into_make_service()).await?)
}
