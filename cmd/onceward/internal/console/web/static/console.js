// Keeps the parts of a page that are marked data-live up to date, and says so when it cannot.
const INTERVAL = 1000;
const PATIENCE = 8000;
const byId = (id) => document.getElementById(id);
const source = document.querySelector("main [data-live]") ? location.href : "pulse";

function replace(part, fresh) {
  if (part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  part.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const response = await fetch(source, { signal: AbortSignal.timeout(PATIENCE) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.body.dataset.view) throw new Error("another program has the port");
    const selection = getSelection();
    for (const part of document.querySelectorAll("[data-live]")) {
      // Text that is being copied stays put, and is no longer called live.
      const held = !selection.isCollapsed && selection.containsNode(part, true);
      part.classList.toggle("held", held);
      if (!held && !part.matches(":active")) replace(part, page.getElementById(part.id));
    }
    byId("lost").hidden = true;
  } catch {
    byId("lost").hidden = false;
  }
}

// A hidden tab asks nothing, so its figures are old until the first answer after it is shown again.
async function keepLive() {
  if (!document.hidden) {
    await refresh();
    document.body.classList.remove("held");
  }
  setTimeout(keepLive, INTERVAL);
}
document.addEventListener("visibilitychange", () => document.body.classList.add("held"));
setTimeout(keepLive, INTERVAL);

addEventListener("beforeunload", () => (byId("loading").hidden = false));
addEventListener("pageshow", () => (byId("loading").hidden = true));

const all = byId("all");
if (all) {
  const boxes = [...all.form.querySelectorAll("[name=ticket]")];
  const count = () => {
    const n = boxes.filter((box) => box.checked).length;
    all.checked = n === boxes.length;
    all.indeterminate = n > 0 && !all.checked;
    byId("selected").textContent = n ? `${n} selected` : "Select all";
    for (const button of byId("selection").querySelectorAll("button")) button.disabled = n === 0;
  };
  all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
  all.form.addEventListener("change", count);
  addEventListener("pageshow", count);
}
