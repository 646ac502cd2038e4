// A host on the official Apps package. Its arguments are an era, and a URL or a server's command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import * as apps from "@modelcontextprotocol/ext-apps/app-bridge";
import { EXTENSION_ID } from "@modelcontextprotocol/ext-apps/server";
import { report, textOf } from "./common.mjs";

const [era, target, ...args] = process.argv.slice(2);

async function connect(extensions) {
  const versionNegotiation = { mode: era === "modern" ? "auto" : "legacy" };
  const client = new Client({ name: "apps", version: "1" }, { capabilities: { extensions }, versionNegotiation });
  await client.connect(
    target.startsWith("http:")
      ? new StreamableHTTPClientTransport(new URL(target))
      : new StdioClientTransport({ command: target, args }),
  );
  return client;
}

const call = async (client, name) => textOf(await client.callTool({ name }));
const plain = await connect({});
const host = await connect({ [EXTENSION_ID]: { mimeTypes: [apps.RESOURCE_MIME_TYPE] } });
report("declaration", [host.getNegotiatedProtocolVersion(), host.getServerCapabilities().extensions[EXTENSION_ID]]);
report("calls", [await call(plain, "show_chart"), await call(host, "show_chart"), await call(host, "refresh_chart")]);

const { tools } = await host.listTools();
const named = (test) => tools.filter(test).map(({ name }) => name);
report("visibility", [named(apps.isToolVisibilityAppOnly), named(apps.isToolVisibilityModelOnly)]);

const uri = apps.getToolUiResourceUri(tools.find(({ name }) => name === "show_chart"));
const [{ mimeType, text, _meta }] = (await host.readResource({ uri })).contents;
// The schema drops any member that it does not know.
const settings = apps.McpUiResourceMetaSchema.parse(_meta.ui);
report("page", [mimeType === apps.RESOURCE_MIME_TYPE, text, settings, apps.buildAllowAttribute(settings.permissions)]);
await Promise.all([plain.close(), host.close()]);
