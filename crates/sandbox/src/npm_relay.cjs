// Serves the relay library @nostr-relay/core on loopback, at the port in $PORT, with its events in memory.
const { WebSocketServer } = require("ws");
const { NostrRelay } = require("@nostr-relay/core");
const { Validator } = require("@nostr-relay/validator");
const { EventRepositorySqlite } = require("@nostr-relay/event-repository-sqlite");

// It honours limits of up to ten times the default, so this caps an answer at 100.
const events = new EventRepositorySqlite(":memory:", { defaultLimit: 10 });
const validator = new Validator();

function attach(relay, socket) {
  relay.handleConnection(socket);
  socket.once("close", () => relay.handleDisconnect(socket));
  socket.on("message", (frame) =>
    validator
      .validateIncomingMessage(frame)
      .then((message) => relay.handleMessage(socket, message))
      .catch((problem) => socket.send(JSON.stringify(["NOTICE", problem.message]))),
  );
}

events.init().then(() => {
  // With its cache on, a query would miss the last second's events.
  const relay = new NostrRelay(events, { filterResultCacheTtl: 0 });
  const server = new WebSocketServer({ host: "127.0.0.1", port: Number(process.env.PORT) });
  server.on("connection", (socket) => attach(relay, socket));
});
