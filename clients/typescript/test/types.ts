// What the compiler must infer, and what it must refuse. This file is only compiled.
import { McpServer } from "@modelcontextprotocol/server";
import { tool } from "ai";
import { Client, Found, InDoubtError, type Result } from "onceward";
import { z } from "zod";

const store = new Client("127.0.0.1:7400");
const inputSchema = z.object({ invoice: z.string(), cents: z.number() });
type Payment = z.infer<typeof inputSchema>;

const pay = store.once({ namespace: "billing", step: ({ invoice }) => `${invoice}/pay`, reconcile: () => ({ cents: 1 }) }, async ({ cents }: Payment) => ({ cents }));
pay({ invoice: "inv-7", cents: 1 }) satisfies Promise<{ cents: number }>;
pay.detailed({ invoice: "inv-7", cents: 1 }) satisfies Promise<Result<{ cents: number }>>;
store.once({ namespace: "jobs", key: () => "nightly" }, () => 1)() satisfies Promise<number>;
store.once({ namespace: "jobs", key: (id) => id }, (id: string, signal?: AbortSignal) => [id, signal?.aborted])("k", AbortSignal.abort());
store.once({ namespace: "billing", step: ({ invoice }) => `${invoice}/pay` }, async ({ invoice, cents }) => ({ invoice, cents }))({ invoice: "inv-7", cents: 1 });
store.once({ namespace: "billing", step: (invoice) => invoice, input: (invoice, cents) => ({ invoice, cents }) }, (invoice: string, cents: number) => cents)("inv-7", 1);
store.once({ namespace: "mail", key: (id) => id, reconcile: async () => new Found(undefined) }, async (id: string) => console.log(id));
new InDoubtError("").code satisfies "in_doubt";

// @ts-expect-error: a field is missing.
pay({ invoice: "inv-7" });
// @ts-expect-error: the namespace is required.
store.once({ key: () => "k" }, () => 1);
// @ts-expect-error: the input has no such field.
store.once({ namespace: "billing", step: ({ order }) => order }, ({ cents }: Payment) => cents);
// @ts-expect-error: a search that may find nothing is no reconciler.
store.once({ namespace: "billing", key: () => "k", reconcile: async (): Promise<Payment | undefined> => undefined }, async (payment: Payment) => payment);
// @ts-expect-error: a reconciler must find what the function returns.
store.once({ namespace: "billing", key: () => "k", reconcile: () => "text" }, ({ cents }: Payment) => cents);

tool({ inputSchema, execute: pay });
tool({
  inputSchema,
  execute: store.once({ namespace: "billing", step: ({ invoice }) => `${invoice}/pay` }, async ({ cents }: Payment, { toolCallId }) => toolCallId + cents),
});

new McpServer({ name: "bank", version: "1" }).registerTool(
  "pay",
  { inputSchema },
  store.once({ namespace: "billing", step: ({ invoice }) => `${invoice}/pay` }, async ({ invoice }: Payment) => ({ content: [{ type: "text" as const, text: invoice }] })),
);
