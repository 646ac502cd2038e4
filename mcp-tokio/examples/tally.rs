//! A tool with a page, on standard input and output. It needs the feature `apps`.
//!
//! The model calls `show_tally`, and a host that has Apps draws `tally.html` with the result. The
//! page's button calls `add_one`, which the model is not offered.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use mcp_tokio::{
    Context, Error, Server, Structured, Tool,
    apps::{self, AppTool, Apps, PageSettings, Visibility},
    with_state,
};

const PAGE: &str = "ui://tally/page";

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Tally {
    count: u64,
}

async fn show(count: Arc<AtomicU64>, _: Context, (): ()) -> Result<Structured<Tally>, Error> {
    Ok(Structured(Tally { count: count.load(Relaxed) }))
}

async fn add_one(count: Arc<AtomicU64>, _: Context, (): ()) -> Result<Structured<Tally>, Error> {
    Ok(Structured(Tally { count: count.fetch_add(1, Relaxed) + 1 }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let count = Arc::new(AtomicU64::new(0));
    let show = Tool::new("show_tally", with_state(&count, show)).description("Show the tally");
    let add_one = Tool::new("add_one", with_state(&count, add_one)).description("Count one more");
    let server = Server::builder("tally", "1.0")
        .extension(Apps)
        .resource(apps::page(PAGE, include_str!("tally.html"), PageSettings::new().border(true)))
        .tool(show.page(PAGE))
        .tool(add_one.visibility(Visibility::AppsOnly))
        .build()?;
    Ok(mcp_tokio::serve_stdio(server).await?)
}
