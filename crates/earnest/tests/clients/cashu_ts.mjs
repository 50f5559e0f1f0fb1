// A small wallet made of cashu-ts and nostr-tools, at the mint `MINT`. It answers each line `[name, argument]` on stdin
// with a line of JSON, and ends at the first error.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';

import { PaymentRequest, Wallet, decodePaymentRequest, getEncodedToken, sumProofs } from '@cashu/cashu-ts';
import { generateSecretKey, getPublicKey, nip17, nip19 } from 'nostr-tools';
import { Relay, useWebSocketImplementation } from 'nostr-tools/relay';
import WebSocket from 'ws';

/** @typedef {import('@cashu/cashu-ts').Proof} Proof */

useWebSocketImplementation(WebSocket);
const { MINT, RELAY } = /** @type {Record<string, string>} */ (process.env);
const wallet = new Wallet(MINT);
await wallet.loadMint();

/** @type {Proof[]} */
let held = [];
/** @type {{ request: PaymentRequest, key: Uint8Array, payload: Promise<string> }} */
let awaited;

/**
 * Keeps new proofs, and gives their value.
 * @param {Proof[]} proofs
 * @returns {number}
 */
function keep(proofs) {
  held.push(...proofs);
  return sumProofs(proofs).toNumber();
}

/**
 * Carries a send out, and gives the payee's proofs.
 * @param {import('@cashu/cashu-ts').SendBuilder} builder
 * @returns {Promise<Proof[]>}
 */
async function spend(builder) {
  const { keep: change, send } = await builder.run();
  held = change;
  return send;
}

/**
 * A way to be paid, and the first payload that comes by it.
 * @typedef {{ transport: { type: string, target: string, tags?: string[][] }, payload: Promise<string> }} Inbox
 */

/** @returns {Promise<Inbox>} */
async function httpInbox() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const payload = once(server, 'request').then(async ([request, response]) => {
    const body = await text(request);
    response.end();
    return body;
  });
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  return { transport: { type: 'post', target: `http://127.0.0.1:${port}/pay` }, payload };
}

/**
 * @param {Uint8Array} key
 * @returns {Promise<Inbox>}
 */
async function nostrInbox(key) {
  const pubkey = getPublicKey(key);
  const relay = await Relay.connect(RELAY);
  const payload = new Promise((resolve) => {
    relay.subscribe([{ kinds: [1059], '#p': [pubkey] }], { onevent: (wrap) => resolve(nip17.unwrapEvent(wrap, key).content) });
  });
  return { transport: { type: 'nostr', target: nip19.nprofileEncode({ pubkey, relays: [RELAY] }), tags: [['n', '17']] }, payload };
}

const calls = {
  /**
   * @param {string} token
   * @returns {Promise<number>} What it brought.
   */
  async receive(token) {
    return keep(await wallet.receive(token, { requireDleq: true }));
  },

  /**
   * @param {{ sats: number, lock: string | null }} wanted
   * @returns {Promise<string>} A token that covers its payee's fee.
   */
  async send({ sats, lock }) {
    const builder = wallet.ops.send(sats, held).includeFees(true);
    const proofs = await spend(lock ? builder.asP2PK({ pubkey: lock }) : builder);
    return getEncodedToken({ mint: MINT, unit: 'sat', proofs });
  },

  /**
   * @param {string} encoded A request.
   * @returns {Promise<null>}
   */
  async pay(encoded) {
    const request = decodePaymentRequest(encoded);
    assert(request.singleUse && request.includesMint(MINT) && request.transport);
    const payload = request.encodePayload(MINT, await spend(wallet.ops.sendToRequest(request, held)));
    const [{ type, target }] = request.transport;
    if (type === 'post') {
      assert((await fetch(target, { method: 'POST', headers: { 'content-type': 'application/json' }, body: payload })).ok);
      return null;
    }
    const { pubkey, relays = [] } = /** @type {nip19.ProfilePointer} */ (nip19.decode(target).data);
    const relay = await Relay.connect(relays[0]);
    await relay.publish(nip17.wrapEvent(generateSecretKey(), { publicKey: pubkey }, payload));
    return null;
  },

  /**
   * @param {{ sats: number, transport: 'post' | 'nostr', form: 'A' | 'B', isLocked: boolean }} wanted
   * @returns {Promise<string>} The request.
   */
  async request({ sats, transport, form, isLocked }) {
    const key = generateSecretKey();
    const inbox = await (transport === 'post' ? httpInbox() : nostrInbox(key));
    const lock = isLocked ? { kind: 'P2PK', data: `02${getPublicKey(key)}`, tags: [] } : undefined;
    const request = new PaymentRequest([inbox.transport], `${transport} ${form}`, sats, 'sat', [MINT], 'Tea', true, lock);
    awaited = { request, key, payload: inbox.payload };
    return form === 'A' ? request.toEncodedCreqA() : request.toEncodedCreqB();
  },

  /** @returns {Promise<number>} What the payment of the last request brought. */
  async collect() {
    const { id, mint, unit, proofs } = PaymentRequest.decodePayload(await awaited.payload);
    assert.deepEqual([id, mint, unit], [awaited.request.id, MINT, 'sat']);
    assert(wallet.isPaymentRequestSatisfied(awaited.request, proofs));
    const privkey = awaited.request.nut10 && Buffer.from(awaited.key).toString('hex');
    return keep(await wallet.receive(proofs, { privkey, requireDleq: true }));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {[keyof typeof calls, never]} */
  const [name, argument] = JSON.parse(line);
  console.log(JSON.stringify(await calls[name](argument)));
}
