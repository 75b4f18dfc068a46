// Deciding on a debate, by button or by key.
import { build } from "./forms.js";
import { go, post } from "./page.js";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data")?.textContent ?? '{"turns": [], "query": ""}');
const cards = [...document.querySelectorAll(".turn")];
const scope = byId("scope");
const whole = () => scope.value < 0;
const chosen = () => (whole() ? data.turns : [data.turns[scope.value]]);
const address = (page, choice) => `${page}?${new URLSearchParams({ case: choice.case_id, source: choice.source })}&${data.query}`;

function select(place, focus = true) {
  if (!scope || place < -1 || place >= cards.length || scope.disabled) return;
  scope.value = place;
  cards.forEach((card, n) => card.classList.toggle("chosen", n === place));
  if (focus) cards[place]?.focus();
}

async function decide(action, turns, more = {}, dialog = null) {
  const fail = dialog ? (error) => (dialog.querySelector("[role=alert]").textContent = error) : undefined;
  const result = await post("decide", { ...data.choice, action, turn_ids: turns.map((turn) => turn.id), ...more }, fail);
  if (!result) return;
  const what = whole() ? "the debate" : `the ${turns[0].role}`;
  const done = { approve: "Approved", reject: "Rejected", edit: "Edited" }[action];
  const next = result.finished || whole() || data.only;
  go(next ? `review?${data.query}` : address("review", data.choice), `${done} ${what} of ${data.choice.case_id}. U undoes it.`);
}

function open(dialog, submit) {
  dialog.querySelector("form").onsubmit = (event) => (event.preventDefault(), submit());
  dialog.querySelector("[data-close]").onclick = () => dialog.close();
  dialog.showModal();
}

const actions = {
  a() {
    // Approving the rest must not undo the rejection of one turn.
    const undecided = chosen().filter((turn) => !turn.decided);
    decide("approve", undecided.length ? undecided : chosen());
  },
  r() {
    const dialog = byId("rejecting");
    open(dialog, () => decide("reject", chosen(), { reason: dialog.querySelector("input").value }, dialog));
  },
  e() {
    const dialog = byId("editing");
    const forms = chosen().map((turn) => ({ turn, ...build(turn.schema, turn.reply, turn.role) }));
    const before = forms.map((form) => JSON.stringify(form.read()));
    byId("forms").replaceChildren(...forms.map((form) => form.node));
    open(dialog, () => {
      const saved = forms.filter((form, n) => !whole() || !form.turn.decided || JSON.stringify(form.read()) !== before[n]);
      if (!saved.length) return dialog.close();
      decide("edit", saved.map((form) => form.turn), { replies: saved.map((form) => form.read()) }, dialog);
    });
  },
  s: () => go(address("skip", data.choice)),
  async u() {
    const undone = await post("undo", {});
    if (undone) go(undone.second ? `review?${data.query}` : address("review", undone), "Undone.");
  },
};

for (const button of document.querySelectorAll("[data-key]")) button.onclick = actions[button.dataset.key];
cards.forEach((card, n) => card.addEventListener("click", () => getSelection().isCollapsed && select(card.classList.contains("chosen") ? -1 : n, false)));
scope?.addEventListener("change", () => select(Number(scope.value), false));
select(data.turns.findIndex((turn) => turn.id === data.only));
if (data.only) scope.disabled = true;

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  const button = /^[a-z]$/.test(key) && document.querySelector(`[data-key=${key}]`);
  if (!button && !/^[0-9/]$/.test(key)) return;
  event.preventDefault();
  button ? button.click() : key === "/" ? go("debates") : select(key - 1);
});
