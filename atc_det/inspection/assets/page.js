"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

// Children that are strings become text, so a name in a model is never read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child || child === 0) made.append(child);
  return made;
}
