// Hosts the module of src/lib.rs, and has it call `confirm_delete` as a task in each era.
//
//     node client.mjs MODULE.wasm SERVER [ARGS...]

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";

const [file, program, ...args] = process.argv.slice(2);
const compiled = new WebAssembly.Module(readFileSync(file));
assert.deepEqual(WebAssembly.Module.imports(compiled), [], "the module must import nothing");

for (const revision of ["2025-11-25", "2026-07-28"]) {
  const call = { name: "confirm_delete", arguments: { filename: "old.txt" } };
  const events = await callTool(revision, call, { action: "accept", content: { confirm: true } });
  const seen = (kind) => events.find((event) => kind in event)?.[kind];
  assert.ifError(seen("error"));
  assert.equal(seen("revision"), revision);
  assert.ok(seen("status"), "the call must become a task");
  assert.equal(seen("question")?.message, "Are you sure you want to delete 'old.txt'?");
  assert.equal(seen("result").content[0].text, "Deleted 'old.txt'");
  console.log(`ok ${revision}`);
}

/** Runs one call on a new server, gives `answer` to its questions, and resolves to its events. */
function callTool(revision, call, answer) {
  const wasm = new WebAssembly.Instance(compiled).exports;
  const server = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  const events = [];
  let timer;
  let done = false;

  // Any call may grow the memory, which detaches older views of it.
  const view = (length) => {
    const address = wasm.buffer(length) >>> 0;
    return Buffer.from(wasm.memory.buffer, address, length);
  };
  const put = (bytes) => view(bytes.length).set(bytes);
  const putJson = (value) => put(Buffer.from(JSON.stringify(value)));

  /** Tells the session the time and one thing that happened, and does what it then wants. */
  function turn(tell) {
    if (done) return;
    wasm.set_time(performance.now(), Date.now());
    tell();
    for (let length; (length = wasm.poll_event()); ) {
      const event = JSON.parse(view(length).toString());
      events.push(event);
      done ||= "result" in event || "error" in event;
      if ("question" in event) {
        putJson(answer);
        wasm.answer(event.input);
      }
    }
    // A copy, since the write may finish after the buffer has been reused.
    server.stdin.write(Buffer.from(view(wasm.poll_transmit())));

    clearTimeout(timer);
    if (done) {
      server.stdin.end();
      timer = setTimeout(() => server.kill("SIGKILL"), 2000).unref();
    } else {
      // Node fires a longer timer at once.
      const wait = Math.min(wasm.poll_timeout() - performance.now(), 2 ** 31 - 1);
      timer = setTimeout(turn, Math.max(wait, 0), wasm.handle_timeout);
    }
  }

  turn(() => {
    put(Buffer.concat([randomBytes(32), Buffer.from(revision)]));
    wasm.open();
    putJson(call);
    wasm.call_tool();
  });
  server.stdout.on("data", (bytes) =>
    turn(() => {
      put(bytes);
      wasm.handle_bytes();
    }),
  );
  server.stdout.on("end", () => turn(wasm.handle_closed));
  server.stdin.on("error", () => turn(wasm.handle_closed));
  return new Promise((resolve, reject) => {
    server.on("error", reject).on("close", () => resolve(events));
  });
}
