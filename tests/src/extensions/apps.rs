use mcp_tokio::{
    ServerBuilder, Tool,
    apps::{self, Access, AppTool, Apps, PageSettings, Permission, Visibility},
};

const PAGE: &str = "ui://reference/chart";
const HTML: &str = "<!doctype html><title>Chart</title><p>Größe</p>";

pub(super) fn add_to(server: ServerBuilder) -> ServerBuilder {
    let settings = PageSettings::new()
        .allow(Access::Connect, "https://api.example.invalid")
        .allow(Access::Load, "https://*.cdn.example.invalid")
        .allow(Access::Frame, "https://frames.example.invalid")
        .allow(Access::BaseUri, "https://base.example.invalid")
        .permission(Permission::Camera)
        .permission(Permission::ClipboardWrite)
        .domain("chart.example.invalid")
        .border(true);
    let show = Tool::new("show_chart", async |cx, ()| {
        Ok(if apps::can_draw(&cx) { "Drawn" } else { "Described" })
    });
    let refresh = Tool::new("refresh_chart", async |_, ()| Ok("Refreshed"));
    let explain = Tool::new("explain_chart", async |_, ()| Ok("Explained"));
    server
        .extension(Apps)
        .resource(apps::page(PAGE, HTML, settings).description("A chart"))
        .tool(show.description("Show the chart").page(PAGE))
        .tool(refresh.description("Refresh the chart").visibility(Visibility::AppsOnly))
        .tool(explain.description("Explain the chart").visibility(Visibility::ModelOnly))
}
