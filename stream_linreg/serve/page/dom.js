// Elements. Text only ever enters the page as text nodes.

import { colourOf } from "./format.js";

export const part = (id) => document.getElementById(id);

export function element(tag, children = [], className = "") {
  const made = document.createElement(tag);
  made.append(...[children].flat());
  if (className) made.className = className;
  return made;
}

export function coloured(made, model) {
  made.style.setProperty("--colour", `var(--${colourOf(model)})`);
  return made;
}

export const row = (tag, cells) => element("tr", cells.map((cell) => (cell.nodeName === tag.toUpperCase() ? cell : element(tag, cell))));
export const modelName = (name) => coloured(element("span", name, "model"), name);
export const keyButton = (key) => element("button", element("bdi", key));

// Changes only what differs, so that the focus and any selection outlast each second's update.
function patch(box, wanted) {
  wanted.forEach((node, i) => {
    const old = box.childNodes[i];
    if (!old) box.append(node);
    else if (old.nodeType === Node.TEXT_NODE || !old.cloneNode().isEqualNode(node.cloneNode())) {
      if (!old.isEqualNode(node)) old.replaceWith(node);
    } else patch(old, [...node.childNodes]);
  });
  while (box.childNodes.length > wanted.length) box.lastChild.remove();
}

export const fill = (id, children) => patch(part(id), children);
export const say = (id, text) => fill(id, text ? [new Text(text)] : []);
export const joined = (items, between) => items.filter(Boolean).join(between);
