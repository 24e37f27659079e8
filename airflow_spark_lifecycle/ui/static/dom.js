// Builds elements. A string only ever becomes a text node or an attribute's value.

/** `name` may have classes, as in "p.note". Children that are null or false are left out. */
export function html(name, ...content) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), classes, content);
}

export function svg(name, ...content) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

function fill(element, classes, content) {
  if (classes.length) element.classList.add(...classes);
  const { style = {}, onclick, ...attributes } = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(name, value);
  }
  // The Content-Security-Policy refuses a style attribute, but not this.
  Object.assign(element.style, style);
  if (onclick) element.addEventListener("click", onclick);
  element.append(...present(content));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
}

/** Leaves alone each child that hasn't changed, so that the focus and a selection outlast a refresh. */
export function show(parent, children) {
  const old = [...parent.children];
  const wanted = present(children).map((child) => {
    const index = old.findIndex((each) => each.isEqualNode(child));
    return index < 0 ? child : old.splice(index, 1)[0];
  });
  for (const each of old) each.remove();
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}
