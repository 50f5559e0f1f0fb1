const assert = require("node:assert/strict");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const given = JSON.parse(process.env.GIVEN);
const order = { url: `${given.site}price`, bid: 100, visibility: "requester_only" };

async function connect(...options) {
  const client = new Client({ name: "test", version: "1" });
  const env = { ...Object.fromEntries(given.variables), EARNEST_HOME: given.home };
  await client.connect(
    new StdioClientTransport({ command: given.command, args: ["mcp", "--oracle", given.oracle, ...options], env }),
  );
  const call = async (name, input = {}) => (await client.callTool({ name, arguments: input })).structuredContent;
  return { client, call };
}

async function main() {
  let { client, call } = await connect();
  const names = (await client.listTools()).tools.map((tool) => tool.name).sort();
  assert.deepEqual(names, [
    "ask",
    "balance",
    "bounty_status",
    "cancel_bounty",
    "find_mints",
    "find_oracles",
    "find_workers",
    "receive",
    "stop_survey",
    "survey",
    "survey_status",
  ]);
  assert.equal((await call("find_mints")).untrusted.data.mints[0].trusted_by_the_wallet, true);
  assert.equal((await call("receive", { text: `Here you are: ${given.token}` })).operations[0].state, "finalized");
  assert.equal((await call("balance")).balances[0].spendable, 1023);
  assert.equal((await call("ask", order)).error.code, "no_budget");
  await client.close();

  ({ client, call } = await connect("--budget", "250"));
  const { untrusted, ...own } = await call("ask", { ...order, idempotency_key: "first" });
  assert.deepEqual([own.state, own.paid, own.proven], ["approved", 100, true]);
  assert.match(untrusted.data.answer.body, /12\.5/);
  assert.doesNotMatch(JSON.stringify(own), /12\.5/);
  assert.equal((await call("bounty_status", { query_id: own.query_id })).state, "approved");
  assert.equal((await call("ask", { ...order, idempotency_key: "first" })).query_id, own.query_id);
  assert.equal((await call("ask", { ...order, bid: 200 })).error.code, "over_budget");
  const { query_id } = await call("ask", { task: "Wave", bid: 100, visibility: "public", wait_seconds: 0 });
  assert.deepEqual(
    (await call("balance")).open_bounties.map((bounty) => bounty.query_id),
    [query_id],
  );
  const cancelled = await call("cancel_bounty", { query_id });
  assert.deepEqual([cancelled.ending, cancelled.budget_left], ["cancelled", own.budget_left]);
  const stranger = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798";
  assert.equal((await call("ask", { ...order, oracles: [stranger] })).error.code, "oracle_not_allowed");
  const mistyped = await client
    .callTool({ name: "ask", arguments: { ...order, privat: true } })
    .catch(() => ({ isError: true }));
  assert.equal(mistyped.isError, true);
  await client.close();

  // What is left pays for one more, whichever of two processes and six calls gets it.
  const servers = [await connect("--budget", "250"), await connect("--budget", "250")];
  const outcomes = await Promise.all([0, 1, 0, 1, 0, 1].map((place) => servers[place].call("ask", order)));
  assert.deepEqual(outcomes.map((outcome) => outcome.state ?? outcome.error.code).sort(), [
    "approved",
    ...Array(5).fill("over_budget"),
  ]);
  await Promise.all(servers.map((server) => server.client.close()));
}

main().catch((error) => (console.error(error), process.exit(1)));
