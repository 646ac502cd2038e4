// Keeps the suite's mocks, which name no host, off the network. Passing a host to `listen` would
// make it asynchronous, which they do not expect, so the default is replaced one level below it.
const server = require("node:net").Server.prototype;
const bind = server._listen2;
server._listen2 = function (host, port, family, ...rest) {
  return bind.call(this, host ?? "127.0.0.1", port, host ? family : 4, ...rest);
};
