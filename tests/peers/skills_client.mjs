// Reads all skills with the TypeScript SDK. Its arguments are an era, and a URL or a server's command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { report } from "./common.mjs";

const [mode, target, ...args] = process.argv.slice(2);
const client = new Client({ name: "ts2", version: "1" }, { versionNegotiation: { mode } });
await client.connect(
  target.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args }),
);
report("revision", client.getNegotiatedProtocolVersion());

// It throws at any entry that is not valid, and at any file that does not match its entry.
const skills = new SkillsClient(client);
const { skills: entries } = await skills.list();
const reads = entries.map((entry) => Promise.all(entry.resources.map(({ uri }) => skills.read(entry, uri))));
const verified = (await Promise.all(reads)).map((files) => files.filter((file) => file.verified).length);
report("verified", Object.fromEntries(entries.map((entry, at) => [entry.frontmatter.name, verified[at]])));

const { skill } = await skills.get("skill://billing/refunds/SKILL.md");
report("link", (await skills.read(skill, "templates/Q&A réponse.md")).text);
const { resources } = await skills.readDirectory("skill://billing/refunds");
report("directory", resources.map((child) => child.mimeType));
report("unknown", await skills.get("skill://none/SKILL.md").catch((error) => error.code));
await client.close();
