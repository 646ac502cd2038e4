// A 2026-07-28 client on the 2.x TypeScript SDK. Its argument is a URL, or a server's program.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { CAPABILITIES, answer, calls, report, textOf } from "./common.mjs";

const target = process.argv[2];

async function connect(extensions) {
  const client = new Client(
    { name: "ts2", version: "1" },
    { capabilities: CAPABILITIES, versionNegotiation: { mode: "auto" }, extensions },
  );
  client.setRequestHandler("elicitation/create", answer);
  client.setRequestHandler("sampling/createMessage", answer);
  await client.connect(
    target.startsWith("http:")
      ? new StreamableHTTPClientTransport(new URL(target))
      : new StdioClientTransport({ command: target }),
  );
  return client;
}

const plain = await connect([]);
report("revision", plain.getNegotiatedProtocolVersion());
await calls(plain);
await plain.close();

const tasks = new TasksClientExtension();
const extended = await connect([tasks]);
const { task } = await tasks.callTool({ name: "confirm_delete", arguments: { filename: "b" } });
const { result } = await tasks.waitFor(task.taskId, {
  pollIntervalMs: 100,
  async onUpdate({ inputRequests = {} }) {
    const answers = Object.entries(inputRequests).map(([key, question]) => [key, answer(question)]);
    if (answers.length > 0) await tasks.update(task.taskId, Object.fromEntries(answers));
  },
});
report("task", textOf(result));
await extended.close();
