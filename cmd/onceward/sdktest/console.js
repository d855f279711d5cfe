// Uses the console in a real browser, with markup in every field. console_test.go runs it.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, link, addrs, control] = process.argv.slice(2);
const markup = (name) => `${name}"'></textarea></title><img src=x onerror=alert(1)><script>alert(2)</script>{{.}}&amp;`;
const namespace = "billing";
const order = (what) => fetch(`${control}/${what}`);

async function call(op, fields) {
  for (const end = Date.now() + 60_000; Date.now() < end;) {
    for (const addr of addrs.split(",")) {
      const reply = await fetch(`http://${addr}/v1/${op}`, { method: "POST", body: JSON.stringify({ namespace, ...fields }) }).then((r) => r.json(), () => ({}));
      if (reply.record) return reply;
      assert.notEqual(reply.code, "invalid", reply.detail);
    }
  }
  assert.fail(`no node answers ${op}`);
}
const request = (name) => ({ key: markup(name), step: markup(`step of ${name}`), fingerprint: markup("fingerprint") });
const retry = (name) => call("claim", { ...request(name), attempt: crypto.randomUUID() });
async function doubt(name, takeover) {
  const { record } = await call("claim", { ...request(name), takeover });
  return (await call("abandon", { key: record.key, token: record.token, note: markup("note") })).record.token;
}

const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
const faults = [];
page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
page.on("pageerror", (error) => faults.push(error));
page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
page.on("request", (sent) => sent.url().startsWith(link) || faults.push(`it loads ${sent.url()}`));

/** Waits for a text, and then checks that no markup has become an element, and that the page fits a narrow window. */
async function sees(text) {
  await page.getByText(text).filter({ visible: true }).first().waitFor();
  assert.equal(await page.locator("main :is(img, script)").count(), 0);
  await page.setViewportSize({ width: 360, height: 700 });
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${page.url()} is too wide`);
  await page.setViewportSize({ width: 1280, height: 800 });
}
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const follow = (name) => page.getByRole("link", { name }).first().click();
const select = (name) => page.getByRole("checkbox", { name: `Select ${markup(name)}` }).check();
async function confirm(button) {
  await page.getByLabel("Reason").fill(markup("reason"));
  await press(button);
}

try {
  await page.goto(link);
  await sees("All is well");
  const tokens = {};
  for (const name of ["e", "d", "c", "b", "a"]) tokens[name] = await doubt(name);
  await sees("has keys in doubt"); // The page has not been reloaded.
  await follow("Settle them");
  await sees("1–5 of 5");
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["e", "d", "c", "b", "a"].map(markup));

  // One key is settled by keyboard alone, and the leader dies while its confirmation is open.
  await page.getByRole("link", { name: markup("e") }).press("Enter");
  await sees("It may have run");
  await page.getByRole("button", { name: "Ran…" }).press("Enter");
  await sees("A retry will not run the effect");
  await page.locator("[name=reason]:focus").waitFor();
  await page.keyboard.type(markup("reason"));
  await page.keyboard.press("Tab");
  await page.keyboard.type(markup("result"));
  await order("kill-leader");
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await sees(/^Done$/);
  const replay = await retry("e");
  assert.deepEqual([replay.outcome, replay.record.result], ["replay", { onceward: 1, value: markup("result") }]);
  await follow(markup("e"));
  await sees(`resolved as ran: ${markup("reason")}`);
  assert.ok(!(await page.content()).includes("result\\"), "the result is in the page before it is asked for");
  await follow("Show the result");
  await sees(JSON.stringify(markup("result")));

  // Of two keys, one is run again behind the operator's back.
  await follow("In doubt");
  await select("d");
  await select("c");
  await sees("2 selected");
  await press("Did not run…");
  await sees("A retry will run the effect");
  await sees("its request may still arrive");
  await doubt("c", tokens.c);
  await confirm("Settle as did not run");
  await sees("1 of 2 keys changed");
  await sees("it may have run since you looked");
  assert.deepEqual([(await retry("d")).outcome, (await retry("c")).outcome], ["claimed", "in_doubt"]);

  await follow("Overview");
  await sees("needs attention");
  await sees("Start the silent member");

  // With no quorum, an open page says so, no old figure is shown, and a form keeps what was typed.
  const overview = await browser.newPage();
  await overview.goto(link);
  await follow("In doubt");
  await page.getByLabel("Select all").check();
  await press("Failed…");
  await sees("Settle as failed: 3 keys");
  await order("kill-another");
  await sees("The store has no quorum");
  await overview.getByText("The store is not serving").waitFor();
  assert.equal(await overview.locator(".tile strong").first().textContent(), "–");
  await overview.close();
  await confirm("Settle as failed");
  await sees("Nothing was changed");
  assert.equal(await page.getByLabel("Reason").inputValue(), markup("reason"));
  await order("restart");
  await page.getByText("The store has no quorum").waitFor({ state: "hidden" });
  await press("Settle as failed");
  await sees(/^Done$/);
  assert.equal(typeof (await retry("a")).record.result.error, "string");
  assert.equal((await call("claim", { ...request("a"), key: "fresh" })).outcome, "claimed");

  await follow("In doubt");
  await sees("No key is in doubt");
  for (const name of ["Namespace", "Key starts with", "Older than"]) await page.getByLabel(name).fill(markup(name));
  await press("Filter");
  await sees("write a duration");
  await follow("Find a key");
  await page.getByLabel("step or downstream key").fill(markup("step of e"));
  await press("Find");
  await follow(markup("e"));
  await press("Reopen…");
  await confirm("Reopen");
  await sees(/^Done$/);
  assert.equal((await retry("e")).outcome, "claimed");
  await follow(markup("e"));
  await press("Redact…");
  await sees("erased for good");
  await press("Redact");
  await sees(/^Done$/);
  await follow(markup("e"));
  await sees("(redacted)");
  assert.equal(await page.getByText(markup("reason")).count(), 0);

  await follow("Namespaces");
  await sees(namespace);
  await sees("Live");
  await order("stop-console");
  await sees("The connection to the console is lost");
  assert.ok(await page.getByText("Live").isHidden());
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
