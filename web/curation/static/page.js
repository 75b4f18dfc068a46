// What every page does: post its forms, and say what came of it.
import { build, element } from "./forms.js";

const said = document.getElementById("said");
let busy = false;

export function say(lines, failed = false) {
  said.className = failed ? "failed" : "saved";
  said.replaceChildren(...lines.map((line) => element("p", {}, line)));
}

// Gives the server's reply, or nothing after showing why it failed. A key held down posts once.
export async function post(path, body, fail = (error) => say([error], true)) {
  if (busy) return;
  busy = true;
  try {
    const response = await fetch(path, { method: "POST", body: body instanceof File ? body : JSON.stringify(body) });
    if (response.ok) return await response.json();
    fail(response.status === 401 ? "This link has expired, so nothing was saved." : (await response.json()).error);
  } catch {
    fail("The app does not answer, so nothing was saved. Check that it is running.");
  } finally {
    busy = false;
  }
}

// The message is shown on the next page, and so only after the server has confirmed it.
export function go(address, message) {
  busy = true;
  if (message) sessionStorage.setItem("said", message);
  address ? location.assign(address) : location.reload();
}

if (sessionStorage.getItem("said")) say([sessionStorage.getItem("said")]);
sessionStorage.removeItem("said");
addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const form of document.querySelectorAll("form[data-post]")) {
  const place = form.querySelector("[data-schema]");
  const reply = place && build(JSON.parse(place.dataset.schema), {}, "");
  place?.append(reply.node);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const body = reply ? { reply: reply.read() } : {};
    for (const [name, value] of new FormData(form)) {
      const [, outer, inner] = name.match(/^([^.]*)\.?(.*)$/s);
      body[outer] = inner ? { ...body[outer], [inner]: value } : value;
    }
    const result = await post(form.dataset.post, body);
    if (result) result.said ? say(result.said) : go("", result.saved);
  });
}

document.getElementById("sheet")?.addEventListener("change", async ({ target }) => {
  const result = await post(`sheet?${new URLSearchParams({ name: target.files[0].name })}`, target.files[0]);
  if (result) say(result.said, result.said.length > 1);
  target.value = "";
});

addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});
