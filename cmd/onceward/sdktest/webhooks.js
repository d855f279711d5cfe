// A webhook's handler and its senders, each made with the sender's own library.
//
// POST /sign returns a signed delivery. POST /SENDER verifies one, and answers with how many it has handled.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import * as github from "@octokit/webhooks-methods";
import "@shopify/shopify-api/adapters/node";
import { ApiVersion, LogSeverity, shopifyApi } from "@shopify/shopify-api";
import { createSHA256HMAC } from "@shopify/shopify-api/runtime";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";

const secretOf = (name) => `whsec_${btoa(name.padEnd(24, "."))}`;
const secret = secretOf("real");
const shopify = shopifyApi({
  apiKey: "key", apiSecretKey: secret, hostName: "shop.example", isEmbeddedApp: false,
  apiVersion: ApiVersion.January26, logger: { level: LogSeverity.Error },
});

const senders = {
  stripe: {
    sign: (id, payload, secret) => ({ "Stripe-Signature": Stripe.webhooks.generateTestHeaderString({ payload, secret }) }),
    verify: (request, body) => Stripe.webhooks.constructEvent(body, request.headers["stripe-signature"], secret),
  },
  github: {
    sign: async (id, body, secret) => ({ "X-GitHub-Delivery": id, "X-Hub-Signature-256": await github.sign(secret, body) }),
    verify: (request, body) => github.verify(secret, body, request.headers["x-hub-signature-256"]),
  },
  shopify: {
    sign: async (id, body, secret) => ({
      "X-Shopify-Webhook-Id": id, "X-Shopify-Hmac-Sha256": await createSHA256HMAC(secret, body),
      "X-Shopify-Topic": "orders/paid", "X-Shopify-Shop-Domain": "shop.example", "X-Shopify-Api-Version": ApiVersion.January26,
    }),
    verify: async (rawRequest, rawBody) => (await shopify.webhooks.validate({ rawRequest, rawBody })).valid,
  },
  standard: {
    sign(id, body, secret) {
      const now = new Date();
      return { "webhook-id": id, "webhook-timestamp": `${Math.floor(now / 1000)}`, "webhook-signature": new Webhook(secret).sign(id, now, body) };
    },
    verify: (request, body) => new Webhook(secret).verify(body, request.headers),
  },
};

const handled = {};

const server = createServer(async (request, response) => {
  const name = request.url.slice(1);
  const body = await text(request);
  if (name === "sign") {
    const asked = JSON.parse(body);
    return response.end(JSON.stringify(await senders[asked.sender].sign(asked.id, asked.body, secretOf(asked.secret))));
  }
  if (!(await Promise.resolve().then(() => senders[name].verify(request, body)).catch(() => false))) {
    return response.writeHead(400).end("bad signature");
  }
  const { fault } = JSON.parse(body);
  if (fault === "busy") {
    return response.writeHead(500).end("busy");
  }
  handled[name] = (handled[name] ?? 0) + 1;
  return fault === "crash" ? response.destroy() : response.end(`handled ${handled[name]}`);
});

const [host, port] = process.argv[2].split(":");
server.listen(port, host, () => console.log("it is listening"));
