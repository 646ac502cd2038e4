// A server of both eras on the official Apps package: on stdio, or with `--http`.
import { RESOURCE_MIME_TYPE, getUiCapability, registerAppResource, registerAppTool } from "@modelcontextprotocol/ext-apps/server";
import { McpServer } from "@modelcontextprotocol/server";
import { text } from "./common.mjs";
import { serve } from "./ts2_serve.mjs";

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

serve(build);
