// Makes one charge with stripe-node, and prints what came of it as JSON.
import Stripe from "stripe";

const [address, amount, idempotencyKey] = process.argv.slice(2);
const [host, port] = address.split(":");
const stripe = new Stripe("sk_test_onceward", { host, port, protocol: "http" });

let outcome;
try {
  const charge = await stripe.charges.create(
    { amount: Number(amount), currency: "eur" },
    ...(idempotencyKey ? [{ idempotencyKey }] : []),
  );
  outcome = { charge: charge.id ?? "none, and no error" };
} catch (error) {
  outcome = { type: error.rawType, code: error.code ?? error.message };
}
// The SDK leaves the socket of a response that it retried open, which would keep node alive.
process.stdout.write(JSON.stringify(outcome), () => process.exit());
