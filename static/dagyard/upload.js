// Lets the upload form take a folder, which goes as one tar, and whatever is dropped on it.
const form = document.getElementById("upload");
const NEVER_CODE = [".git", "node_modules", "__pycache__"];
const BLOCK = 512;
const bytes = (text) => new TextEncoder().encode(text);

function member(kind, mode, content) {
  const size = content.size ?? content.length;
  const header = new Uint8Array(BLOCK);
  const fields = { 0: "file", 100: mode, 124: size.toString(8), 148: " ".repeat(8), 156: kind, 257: "ustar  " };
  for (const [place, text] of Object.entries(fields)) header.set(bytes(text), Number(place));
  header.set(bytes(`${header.reduce((sum, byte) => sum + byte).toString(8)}\0`), 148);
  return [header, content, new Uint8Array(-size & (BLOCK - 1))];
}

function send(files, isFolder) {
  const chosen = new DataTransfer();
  for (const file of files) chosen.items.add(file);
  form.elements.archive.files = chosen.files;
  form.elements.folder.value = isFolder ? "yes" : "";
  form.submit();
}

// `files` are pairs of a path and a file. A browser does not tell which are executable, so scripts count as such.
function sendFolder(name, files) {
  const environments = files.map(([path]) => path).filter((path) => path.endsWith("/pyvenv.cfg"));
  const isKept = (path) =>
    !path.split("/").some((part) => NEVER_CODE.includes(part)) &&
    !environments.some((marker) => path.startsWith(marker.replace(/pyvenv\.cfg$/, "")));
  const parts = files
    .filter(([path]) => isKept(path))
    .flatMap(([path, file]) => [
      ...member("L", "644", bytes(`${path}\0`)),
      ...member("0", path.endsWith(".sh") ? "755" : "644", file),
    ]);
  send([new File([...parts, new Uint8Array(2 * BLOCK)], `${name}.tar`)], true);
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...then) => entry.file(...then))]];
  const [reader, inside] = [entry.createReader(), []];
  for (let some; (some = await new Promise((...then) => reader.readEntries(...then))).length; ) inside.push(...some);
  if (NEVER_CODE.includes(entry.name) || inside.some(({ name }) => name === "pyvenv.cfg")) return [];
  return (await Promise.all(inside.map(filesIn))).flat();
}

document.getElementById("pick-folder").addEventListener("change", ({ target }) => {
  const files = [...target.files].map((file) => [file.webkitRelativePath, file]);
  if (files.length) sendFolder(files[0][0].split("/")[0], files);
});
form.elements.archive.addEventListener("change", () => (form.elements.folder.value = ""));
form.addEventListener("dragover", (event) => {
  event.preventDefault();
  form.classList.add("border-primary");
});
form.addEventListener("dragleave", () => form.classList.remove("border-primary"));
form.addEventListener("drop", async (event) => {
  event.preventDefault();
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (entries.some((entry) => entry.isDirectory)) {
    sendFolder(entries[0].name, (await Promise.all(entries.map(filesIn))).flat());
  } else if (event.dataTransfer.files.length) {
    send(event.dataTransfer.files, false);
  }
});
