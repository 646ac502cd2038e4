// Serves with the 2.x TypeScript SDK: on stdio, or with `--http`.
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { serveHttp } from "./common.mjs";

export function serve(build) {
  if (process.argv.includes("--http")) {
    serveHttp(toNodeHandler(createMcpHandler(build)));
  } else {
    serveStdio(build);
    process.stdin.on("end", () => process.exit());
  }
}
