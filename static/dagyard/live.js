// A part that fetches itself again must leave alone what its reader has opened, ticked or typed.
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => !["open", "checked", "value"].includes(name);

const isPoll = ({ detail }) => /every/.test(detail.elt.getAttribute("hx-trigger") ?? "");
addEventListener("htmx:beforeRequest", (event) => document.hidden && isPoll(event) && event.preventDefault());
addEventListener("htmx:afterRequest", ({ detail }) => {
  document.getElementById("offline").hidden = detail.xhr.status > 0 && detail.xhr.status < 500;
});
