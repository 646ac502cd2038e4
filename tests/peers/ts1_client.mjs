// A 2025-11-25 client on the 1.x TypeScript SDK. Its argument is a URL, or a server's program.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import * as types from "@modelcontextprotocol/sdk/types.js";
import { CAPABILITIES, answer, calls, report, textOf } from "./common.mjs";

const target = process.argv[2];
const overHttp = target.startsWith("http:");
const resumed = [];
const ranAsTasks = [];

function watch(url, request) {
  if (new Headers(request.headers).has("last-event-id")) resumed.push(request.method);
  return fetch(url, request);
}

async function respond(request, { taskStore }) {
  if (!request.params.task) return answer(request);
  ranAsTasks.push(request.method);
  const task = await taskStore.createTask({ pollInterval: 50 });
  setTimeout(() => taskStore.storeTaskResult(task.taskId, "completed", answer(request)), 100);
  return { task };
}

const requests = { elicitation: { create: {} }, sampling: { createMessage: {} } };
const client = new Client(
  { name: "ts1", version: "1" },
  { capabilities: { ...CAPABILITIES, tasks: { requests } }, taskStore: new InMemoryTaskStore() },
);
client.setRequestHandler(types.ElicitRequestSchema, respond);
client.setRequestHandler(types.CreateMessageRequestSchema, respond);
const completion = new Promise((resolve) =>
  client.setNotificationHandler(types.ElicitationCompleteNotificationSchema, resolve),
);

const transport = overHttp
  ? new StreamableHTTPClientTransport(new URL(target), { fetch: watch })
  : new StdioClientTransport({ command: target });
// The client tells the agreed revision to its transport, and to nobody else.
const tell = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (revision) => {
  report("revision", revision);
  tell?.(revision);
};
await client.connect(transport);
await calls(client);
report("url completion", (await completion).params.elicitationId);

const call = { name: "confirm_delete", arguments: { filename: "b" } };
for await (const event of client.experimental.tasks.callToolStream(call, undefined, { task: {} })) {
  if (event.type === "error") throw event.error;
  if (event.type === "result") report("task", textOf(event.result));
}
report("client-run tasks", [textOf(await client.callTool({ name: "delegate" })), ...ranAsTasks]);
if (overHttp) {
  report("resumption", [textOf(await client.callTool({ name: "test_reconnection" })), ...resumed]);
  await transport.terminateSession();
}
await client.close();
process.exit();
