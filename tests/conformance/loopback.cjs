// Keeps the suite's mocks, which name no host, off the network. Passing a host to `listen` would
// make it asynchronous, which they do not expect, so the default is replaced one level below it.
const server = require("node:net").Server.prototype;
const bind = server._listen2;
server._listen2 = function (host, port, family, ...rest) {
  return bind.call(this, host ?? "127.0.0.1", port, host ? family : 4, ...rest);
};

// `auth/offline-access-scope` tries to download the client's metadata document, and can do without.
const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\])$/;
const unguarded = globalThis.fetch;
globalThis.fetch = (resource, options) => {
  const { hostname } = new URL(resource instanceof Request ? resource.url : resource);
  return LOOPBACK.test(hostname)
    ? unguarded(resource, options)
    : Promise.reject(new TypeError(`${hostname} is out of the suite's reach`));
};
