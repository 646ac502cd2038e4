// What the TypeScript SDK's peers share.
import { createServer } from "node:http";

// Servers

export const text = (words) => ({ content: [{ type: "text", text: words }] });

/** `ask` gives the question for the client, if there is one, and `finish` gets the answer. */
export const TOOLS = {
  echo: { finish: (args) => text(args.text) },
  confirm_delete: {
    task: true,
    ask: () => ({
      method: "elicitation/create",
      params: {
        message: "Delete?",
        requestedSchema: { type: "object", properties: { confirm: { type: "boolean" } } },
      },
    }),
    finish: ({ filename }, reply) => text(reply.content?.confirm ? `Deleted '${filename}'` : "Kept"),
  },
  write_haiku: {
    ask: ({ topic }) => ({
      method: "sampling/createMessage",
      params: {
        messages: [{ role: "user", content: { type: "text", text: `Write a haiku about ${topic}` } }],
        maxTokens: 50,
      },
    }),
    finish: (_, reply) => text(`Haiku:\n${reply.content.text}`),
  },
  sign_in: {
    ask: () => ({
      method: "elicitation/create",
      params: { mode: "url", message: "Sign in", url: "https://example.invalid/sign-in" },
    }),
    finish: (_, reply) => text(reply.action === "accept" ? "Signed in" : "Not signed in"),
  },
};

export function serveHttp(handler) {
  const listener = createServer(handler).listen(0, "127.0.0.1", () =>
    console.error(`listening on http://127.0.0.1:${listener.address().port}/mcp`),
  );
}

// Clients

export const CAPABILITIES = { elicitation: { form: {}, url: {} }, sampling: {} };
const visited = [];

/** Tells the runner what a client saw. */
export const report = (check, seen) => console.log("seen", JSON.stringify([check, seen]));

export const textOf = (result) => result.content[0].text;

export function answer({ method, params }) {
  if (method === "sampling/createMessage") {
    const content = { type: "text", text: `Re: ${params.messages[0].content.text}` };
    return { role: "assistant", model: "fixed", content };
  }
  if (params.mode !== "url") return { action: "accept", content: { confirm: true } };
  visited.push(params.url);
  return { action: "accept" };
}

export async function calls(client) {
  const call = async (name, args) => textOf(await client.callTool({ name, arguments: args }));
  report("call", await call("echo", { text: "héllo" }));
  report("elicitation", await call("confirm_delete", { filename: "a" }));
  report("sampling", await call("write_haiku", { topic: "rain" }));
  report("url elicitation", [await call("sign_in", { ticket: "ts" }), ...visited]);
}
