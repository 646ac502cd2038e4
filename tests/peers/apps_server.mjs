// A server of both eras on the official Apps package: on stdio, or with `--http`.
import { RESOURCE_MIME_TYPE, getUiCapability, registerAppResource, registerAppTool } from "@modelcontextprotocol/ext-apps/server";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { serveHttp, text } from "./common.mjs";

const HTML = "<!doctype html><p>é";

function build() {
  const server = new McpServer({ name: "apps", version: "1" });
  const page = (uri, contents) =>
    registerAppResource(server, uri, uri, { _meta: { ui: { prefersBorder: false } } }, () => ({
      contents: [{ uri, mimeType: RESOURCE_MIME_TYPE, ...contents }],
    }));
  const ui = { csp: { connectDomains: ["https://api.example.invalid"] }, permissions: { clipboardWrite: {} } };
  page("ui://peer/new", { text: HTML, _meta: { ui } });
  page("ui://peer/old", { blob: Buffer.from(HTML).toString("base64") });

  const tool = (name, settings, handler) => registerAppTool(server, name, { _meta: { ui: settings } }, handler);
  tool("show", { resourceUri: "ui://peer/new" }, ({ mcpReq }) => {
    const declared = mcpReq.envelope?.["io.modelcontextprotocol/clientCapabilities"] ?? server.server.getClientCapabilities();
    return text(getUiCapability(declared)?.mimeTypes?.includes(RESOURCE_MIME_TYPE) ? "Drawn" : "Described");
  });
  server.registerTool("old", { _meta: { "ui/resourceUri": "ui://peer/old" } }, () => text("Old"));
  tool("refresh", { visibility: ["app"] }, () => text("Refreshed"));
  tool("explain", { visibility: ["model"] }, () => text("Explained"));
  return server;
}

if (process.argv.includes("--http")) {
  serveHttp(toNodeHandler(createMcpHandler(build)));
} else {
  serveStdio(build);
  process.stdin.on("end", () => process.exit());
}
