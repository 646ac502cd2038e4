// A server with Events on the 2.x TypeScript SDK: on stdio, or with `--http`.
import { McpServer, fromJsonSchema } from "@modelcontextprotocol/server";
import { EventsError, EventsExtension } from "@modelcontextprotocol/server/ext/events";
import { text } from "./common.mjs";
import { serve } from "./ts2_serve.mjs";

const anything = fromJsonSchema({ type: "object" });
const room = { type: "string", "x-mcp-header": "Room" };
const schemas = { inputSchema: fromJsonSchema({ type: "object", properties: { room } }), payloadSchema: anything };
const events = new EventsExtension({ defaultNextPollMs: 50, checkIntervalMs: 50 });
const stored = [];

const posted = events.registerEvent("message.posted", {
  ...schemas,
  emitOnly: true,
  match: (_, event, args) => event.data.room === args.room,
  onSubscribe(_, args) {
    if (args.room === "secret") throw new EventsError("forbidden", "Not that room");
  },
});

events.registerEvent("message.stored", {
  ...schemas,
  check: (_, args, cursor) => ({
    events: stored.slice(Number(cursor ?? stored.length)).filter((event) => event.data.room === args.room),
    cursor: String(stored.length),
  }),
});

const doomed = ["doomed.Poll", "doomed.Push"].map((name) => events.registerEvent(name, { ...schemas, emitOnly: true }));

function build() {
  const server = new McpServer({ name: "ts2", version: "1" }, { extensions: [events] });
  server.registerTool("post_message", { inputSchema: anything }, async (data) => {
    stored.push({ eventId: `row ${stored.length}`, data });
    await posted.emit({ data });
    return text("Posted");
  });
  server.registerTool("remove", { inputSchema: anything }, ({ name }) => {
    doomed.find((type) => type.name === name).remove();
    return text("Removed");
  });
  return server;
}

serve(build);
