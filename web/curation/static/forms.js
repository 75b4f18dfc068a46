// A form made from a JSON schema. Each builder gives its element, and a function that reads its value.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function build(schema, value, label) {
  if (schema.properties) return group(schema, value ?? {}, label);
  if (schema.items) return list(schema.items, value ?? [], label);
  const options = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const numeric = ["integer", "number"].includes(schema.type);
  let input, read;
  if (options) {
    const text = (option) => (option === true ? "yes" : option === false ? "no" : String(option));
    input = element("select", { required: true }, ...options.map((option, n) => new Option(text(option), n)));
    input.selectedIndex = options.indexOf(value);
    read = () => options[input.value];
  } else {
    input = element(numeric ? "input" : "textarea", numeric ? { type: "number", step: "any" } : {});
    input.value = value ?? "";
    read = () => (numeric ? input.valueAsNumber : input.value);
  }
  return { node: element("label", {}, label.replaceAll("_", " "), input), read };
}

function group(schema, value, label) {
  const parts = Object.entries(schema.properties).map(([name, part]) => [name, build(part, value[name], name)]);
  const nodes = parts.map(([, part]) => part.node);
  return {
    node: label ? element("fieldset", {}, element("legend", {}, label), ...nodes) : element("div", {}, ...nodes),
    read: () => Object.fromEntries(parts.map(([name, part]) => [name, part.read()])),
  };
}

function list(schema, values, label) {
  const items = new Set();
  const more = element("button", { type: "button", onclick: () => add().querySelector("textarea, select, input").focus() }, `Add to ${label}`);
  const node = element("fieldset", {}, element("legend", {}, label), more);
  function add(value) {
    const item = build(schema, value, "item");
    const remove = () => (items.delete(item), row.remove(), more.focus());
    const row = element("div", {}, item.node, element("button", { type: "button", onclick: remove }, "Remove this item"));
    items.add(item);
    more.before(row);
    return row;
  }
  values.forEach((value) => add(value));
  return { node, read: () => [...items].map((item) => item.read()) };
}
