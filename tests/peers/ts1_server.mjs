// A 2025-11-25 server on the 1.x TypeScript SDK: on stdio, or with `--http`, where /mcp is
// Streamable HTTP with an event store and /sse is the HTTP+SSE transport of 2024-11-05.
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { InMemoryTaskMessageQueue, InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";
import { TOOLS, serveHttp, text } from "./common.mjs";

const ANSWERS = {
  "elicitation/create": types.ElicitResultSchema,
  "sampling/createMessage": types.CreateMessageResultSchema,
};
/** Emits a session's id when its client comes back with `Last-Event-ID`. */
const resumptions = new EventEmitter();

const tools = {
  ...TOOLS,
  sign_in: {
    async finish({ ticket: elicitationId }, _, { sendRequest, sendNotification }) {
      const { method, params } = TOOLS.sign_in.ask();
      const reply = await sendRequest({ method, params: { ...params, elicitationId } }, ANSWERS[method]);
      await sendNotification({ method: "notifications/elicitation/complete", params: { elicitationId } });
      return TOOLS.sign_in.finish({}, reply);
    },
  },
  posted_to: { finish: (_args, _reply, { requestInfo }) => text(requestInfo.url.pathname) },
  test_reconnection: {
    async finish(_args, _reply, { sessionId, closeSSEStream, sendNotification, _meta }) {
      const resumed = once(resumptions, sessionId);
      closeSSEStream();
      const params = { progressToken: _meta.progressToken, progress: 1, message: "While you were away" };
      await sendNotification({ method: "notifications/progress", params });
      await resumed;
      return text("Reconnected");
    },
  },
};

async function work({ name, arguments: args }, extra, options) {
  const question = tools[name].ask?.(args);
  const reply = question && (await extra.sendRequest(question, ANSWERS[question.method], options));
  return tools[name].finish(args, reply, extra);
}

async function connect(transport) {
  const server = new Server(
    { name: "ts1", version: "1" },
    {
      capabilities: { tools: {}, tasks: { requests: { tools: { call: {} } } } },
      enforceStrictCapabilities: true,
      taskStore: new InMemoryTaskStore(),
      taskMessageQueue: new InMemoryTaskMessageQueue(),
    },
  );
  server.setRequestHandler(types.ListToolsRequestSchema, () => ({
    tools: Object.entries(tools).map(([name, { task }]) => ({
      name,
      inputSchema: { type: "object" },
      execution: task && { taskSupport: "optional" },
    })),
  }));
  server.setRequestHandler(types.CallToolRequestSchema, async ({ params }, extra) => {
    if (!params.task) return work(params, extra);
    const task = await extra.taskStore.createTask({ pollInterval: 100 });
    work(params, extra, { relatedTask: { taskId: task.taskId } })
      .then((result) => extra.taskStore.storeTaskResult(task.taskId, "completed", result))
      .catch(console.error);
    return { task };
  });
  await server.connect(transport);
  return transport;
}

const sessions = new Map();

async function route(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://127.0.0.1");
  if (pathname === "/sse") {
    if (request.method !== "GET") return response.writeHead(405).end();
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    return connect(transport);
  }
  if (pathname === "/messages") {
    return sessions.get(searchParams.get("sessionId")).handlePostMessage(request, response);
  }
  const session = request.headers["mcp-session-id"];
  if (request.headers["last-event-id"]) resumptions.emit(session);
  if (session) return sessions.get(session).handleRequest(request, response);
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    eventStore: new InMemoryEventStore(),
    retryInterval: 100,
  });
  await connect(transport);
  return transport.handleRequest(request, response);
}

if (process.argv.includes("--http")) {
  serveHttp(route);
} else {
  await connect(new StdioServerTransport());
  process.stdin.on("end", () => process.exit());
}
