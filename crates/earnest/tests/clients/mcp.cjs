// The official MCP client, which holds each result to its tool's `outputSchema` once it has listed the tools.

const assert = require("node:assert/strict");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { AjvJsonSchemaValidator } = require("@modelcontextprotocol/sdk/validation/ajv");

const given = JSON.parse(process.env.GIVEN);
const order = { url: `${given.site}price`, bid: 100, visibility: "requester_only" };
/** The tools that have given a result that is no failure. */
const succeeded = new Set();

async function connect(...options) {
  const client = new Client({ name: "test", version: "1" });
  const env = { ...Object.fromEntries(given.variables), EARNEST_HOME: given.home };
  await client.connect(
    new StdioClientTransport({ command: given.command, args: ["mcp", "--oracle", given.oracle, ...options], env }),
  );
  const { tools } = await client.listTools();
  async function call(name, input = {}) {
    const { structuredContent, isError } = await client.callTool({ name, arguments: input });
    if (!isError) succeeded.add(name);
    return structuredContent;
  }
  return { client, call, tools };
}

/** Picks, places, a long page, a failure and a survey, under a budget of their own. */
async function research() {
  const { client, call, tools } = await connect("--budget", "500", "--budget-name", "research");
  const terms = { bid: 20, pick: ["price=json:price"], from: ["DE"] };
  assert.deepEqual((await call("find_oracles")).chosen_by_the_user, [given.oracle]);
  assert.equal((await call("find_workers")).untrusted.data.workers[0].place.country, "DE");
  assert.equal((await call("ask", { ...terms, url: order.url, dry_run: true })).accepted, true);
  const picked = await call("ask", { ...terms, url: order.url });
  assert.equal(picked.place.country, "DE");
  assert.match(picked.untrusted.data.values.price, /^12\.5/);

  const long = await call("ask", { url: `${given.site}large/60000`, bid: 20 });
  const rest = await call("bounty_status", { query_id: long.query_id, offset: long.next_offset });
  assert.deepEqual([rest.untrusted.data.answer.body.length, rest.next_offset], [10_000, null]);
  assert.equal((await call("ask", { url: `${given.site}status/404`, bid: 20 })).code, "bad_status");
  assert.equal((await call("bounty_status", { query_id: "ab".repeat(32) })).error.code, "no_such_bounty");

  const list = { ...terms, urls: [order.url, `${given.site}status/404`] };
  assert.equal((await call("survey", { ...list, dry_run: true })).dry_run, true);
  const { survey_id } = await call("survey", list);
  const { rows } = (await call("survey_status", { survey_id, wait_seconds: 45 })).untrusted.data;
  assert.deepEqual([rows[0].country, rows[0].values, rows[1].code], ["DE", picked.untrusted.data.values, "bad_status"]);
  assert.equal((await call("stop_survey", { survey_id })).totals.proven, 1);

  // The schemas would be of no use if they let anything through.
  const validator = new AjvJsonSchemaValidator();
  for (const { name, outputSchema } of tools) {
    assert.ok(succeeded.has(name), name);
    for (const wrong of [{}, { error: { code: "made_up" } }, { ...picked, paid: "20" }]) {
      assert.equal(validator.getValidator(outputSchema)(wrong).valid, false, name);
    }
  }
  await client.close();
}

async function main() {
  let { client, call, tools } = await connect();
  const names = tools.map((tool) => tool.name).sort();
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
  await research();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
