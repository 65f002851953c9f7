"use strict";

/* A report follows the reader's system, unless the page that frames it sends its own theme. */
function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  document.documentElement.classList.toggle("light", !isDark);
  dispatchEvent(new Event("themechange"));
}

addEventListener("message", ({ source, data }) => {
  if (source === parent && typeof data?.isDark === "boolean") setTheme(data.isDark);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => dispatchEvent(new Event("themechange")));
if (parent !== window) parent.postMessage("theme?", "*");
