// Serves the folder that is its first argument with the TypeScript SDK: on stdio, or with `--http`.
import { McpServer } from "@modelcontextprotocol/server";
import { loadSkills } from "@modelcontextprotocol/server/ext/skills/node";
import { serve } from "./ts2_serve.mjs";

const skills = await loadSkills(process.argv[2], { pageSize: 1, strict: true });
const build = () => new McpServer({ name: "ts2", version: "1" }, { extensions: [skills] });

serve(build);
