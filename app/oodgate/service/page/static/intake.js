// The ways in which images arrive: the file picker, the camera, a paste and a drop.

const $ = (id) => document.getElementById(id);

/** Every file under a dropped folder, except hidden ones such as .DS_Store. */
async function* filesIn(folder) {
  const reader = folder.createReader();
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return;
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      if (entry.isDirectory) yield* filesIn(entry);
      else yield await new Promise((resolve, reject) => entry.file(resolve, reject));
    }
  }
}

async function filesOf(transfer, most) {
  // The entries are taken at once, because a transfer is emptied after its event.
  const items = [...transfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  for (const [entry, file] of items.filter(([, file]) => file)) {
    for await (const found of entry?.isDirectory ? filesIn(entry) : [file]) {
      if (files.push(found) > most) return files;
    }
  }
  return files;
}

/** Calls `add` with each set of files. A folder is read no further than one past `most`. */
export function listenForImages(add, refuse, most) {
  for (const [button, input] of [
    ["choose", $("files")],
    ["photograph", $("camera")],
  ]) {
    $(button).onclick = () => input.click();
    input.onchange = () => {
      add([...input.files]);
      // Otherwise choosing the same file again would fire no change event.
      input.value = "";
    };
  }

  async function take(transfer) {
    const files = await filesOf(transfer, most).catch(() => null);
    if (!files) refuse("the browser could not read that folder: choose the images in it");
    else if (files.length) add(files);
    else refuse("that held no file: use the image itself, not a link to it");
  }

  document.addEventListener("paste", (event) => {
    const typing = event.target.matches?.("[type=password], [type=search]");
    if (!typing || event.clipboardData.files.length) take(event.clipboardData);
  });
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    take(event.dataTransfer);
  });
}
