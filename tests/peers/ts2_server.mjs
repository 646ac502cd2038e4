// A 2026-07-28 server on the 2.x TypeScript SDK: on stdio, or with `--http`.
import { McpServer, fromJsonSchema, inputRequired } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension, declaresTasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { TOOLS } from "./common.mjs";
import { serve } from "./ts2_serve.mjs";

const store = new InMemoryTaskStore();
const inputSchema = fromJsonSchema({ type: "object" });

function build() {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 100 });
  const server = new McpServer({ name: "ts2", version: "1" }, { extensions: [tasks] });
  for (const [name, tool] of Object.entries(TOOLS)) {
    server.registerTool(name, { inputSchema }, async (args, context) => {
      const question = tool.ask?.(args);
      if (tool.task && declaresTasksExtension(context)) {
        const task = await tasks.create(context);
        const handle = store.handle(task.taskId);
        handle
          .requireInput({ question })
          .then((answers) => handle.complete(tool.finish(args, answers.question)))
          .catch(console.error);
        return task;
      }
      const reply = context.mcpReq.inputResponses?.question;
      return question && !reply ? inputRequired({ inputRequests: { question } }) : tool.finish(args, reply);
    });
  }
  return server;
}

serve(build);
