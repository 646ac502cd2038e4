// A client with Events on the 2.x TypeScript SDK. Its arguments are a URL, or a server's command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { EventsClientExtension } from "@modelcontextprotocol/client/ext/events";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { report } from "./common.mjs";

const [target, ...args] = process.argv.slice(2);
const events = new EventsClientExtension();
const client = new Client({ name: "ts2", version: "1" }, { versionNegotiation: { mode: "auto" }, extensions: [events] });
const complaints = [];
Object.assign(client, { onerror: (error) => complaints.push(error.message) });
await client.connect(
  target.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args }),
);

const post = (room, text) => client.callTool({ name: "post_message", arguments: { room, text } });
const refusal = (opening) => opening.then(() => "opened").catch((error) => error.kind ?? error.message);

async function take(subscription, count) {
  const texts = [];
  for await (const event of subscription) {
    if (texts.push(event.data.text) === count) break;
  }
  return texts;
}

async function check(delivery) {
  // The room goes in a header, where this one has to be encoded.
  const room = `${delivery} café`;
  const open = (more) => events.subscribe({ name: "message.posted", arguments: { room }, delivery, ...more });

  const live = await open();
  const { cursor } = live;
  await post("elsewhere", "no");
  await post(room, "héllo");
  await post(room, "two");
  report(`${delivery} events`, await take(live, 2));
  await post(room, "three");
  report(`${delivery} replay`, await take(await open({ cursor }), 3));

  let gaps = 0;
  await (await open({ cursor: "stale", onGap: () => (gaps += 1) })).cancel();
  report(`${delivery} gap`, gaps);
  const wrong = [{ room: "secret" }, {}].map((given) => refusal(open({ arguments: given })));
  report(`${delivery} refusals`, await Promise.all(wrong));
}

const listed = await events.list();
report("list", listed.events.map(({ name, delivery }) => [name, delivery]));
await Promise.all(["poll", "push"].map(check));
report("complaints", complaints);
await client.close();
