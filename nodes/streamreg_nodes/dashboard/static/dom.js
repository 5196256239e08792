// Names come from the user's files, so they reach the page only as text.

export function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function button(className, text, label, action) {
  const made = element("button", className, text);
  made.title = label;
  made.setAttribute("aria-label", label);
  made.addEventListener("click", action);
  return made;
}

// So that a screen reader, or a selection of the text, is not disturbed for nothing.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function fill(select, names, chosen) {
  const entries = JSON.stringify(names);
  if (select.dataset.entries !== entries) {
    select.dataset.entries = entries;
    select.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  if (select.value !== chosen) select.value = chosen;
}

// Text that comes and goes would make all below it jump, so its place only grows.
export function holdHeight(target, held = true) {
  const sameWidth = Number(target.dataset.width) === innerWidth;
  target.dataset.width = innerWidth;
  target.style.minHeight = held && sameWidth ? `${target.offsetHeight}px` : "";
}
