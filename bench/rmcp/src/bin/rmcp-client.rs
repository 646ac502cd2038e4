//! rmcp's client.

use std::sync::Arc;

use bench_common::{ClientOptions, Result, block_on, keep_calling};
use clap::Parser;
use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, ProtocolVersion},
    object,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::io::stdio_pipes,
};

fn main() -> Result {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    let lifecycle = match ClientOptions::parse().modern {
        true => ClientLifecycleMode::Discover { preferred_versions },
        false => ClientLifecycleMode::Initialize,
    };
    block_on(false, async {
        let client = Arc::new(().serve_with_lifecycle(stdio_pipes(), lifecycle).await?);
        keep_calling(move |text| echo(client.clone(), text)).await
    })
}

async fn echo(client: Arc<RunningService<RoleClient, ()>>, text: String) -> Result<bool> {
    let call = CallToolRequestParams::new("echo").with_arguments(object!({ "text": text }));
    let result = client.call_tool(call).await?;
    let block = result.content.first().and_then(|block| block.as_text());
    Ok(result.is_error != Some(true) && block.is_some_and(|block| block.text == text))
}
