// Serves the folder that is its first argument with the TypeScript SDK: on stdio, or with `--http`.
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { loadSkills } from "@modelcontextprotocol/server/ext/skills/node";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { serveHttp } from "./common.mjs";

const skills = await loadSkills(process.argv[2], { pageSize: 1, strict: true });
const build = () => new McpServer({ name: "ts2", version: "1" }, { extensions: [skills] });

if (process.argv.includes("--http")) {
  serveHttp(toNodeHandler(createMcpHandler(build)));
} else {
  serveStdio(build);
  process.stdin.on("end", () => process.exit());
}
