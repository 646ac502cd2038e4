//! `request`.

use mcp_tokio::{
    Json, Method,
    types::{CallTool, Listen},
};

use super::call::status;
use crate::{arguments::Arguments, exit::Failure, output::Report, session::Session};

pub(super) async fn request(
    session: &Session,
    method: String,
    params: Arguments,
) -> Result<Report, Failure> {
    if method == Listen::NAME {
        return Err(Failure::usage("a subscription has no result to print; use `mcpctl watch`"));
    }
    let server = session.sole().ok_or(Failure::usage("say with --server which server to ask"))?;
    let is_tool_call = method == CallTool::NAME;
    let response = session.request_raw(&server, method, Json::new(&params)?).await?;
    let report = Report::json(response.json());
    Ok(if is_tool_call { report.status(status(&response)?) } else { report })
}
