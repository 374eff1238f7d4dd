// Files may be dropped anywhere on the page, and go to the one field that takes them.
// Gradio refuses a whole drop if one file is too large. So such files are taken out first, and are named on the page.
addEventListener("dragover", (event) => event.preventDefault());
for (const type of ["drop", "change"]) {
  addEventListener(type, (event) => {
    const files = [...((event.dataTransfer ?? event.target).files ?? [])];
    if (!files.length || event.isOurs) return;
    event.preventDefault();
    event.stopPropagation();
    event.target.dispatchEvent(new DragEvent("dragleave", { bubbles: true })); // or the field would stay lit
    const field = document.querySelector("input[type=file]");
    if (!field) return; // the last drop is still on its way

    const large = files.filter((file) => file.size > {{ most_bytes }});
    const notice = document.getElementById("too-large");
    notice.hidden = !large.length;
    notice.textContent = `Left out, as the limit is {{ "%g" % (most_bytes / 1e6) }} MB: ${large.map((file) => file.name).join(", ")}. Shrink the image, or raise max_upload_mb.`;
    for (const answer of document.querySelectorAll("#answers .answer")) answer.style.display = "none"; // of other images

    const others = new DataTransfer();
    files.filter((file) => !large.includes(file)).forEach((file) => others.items.add(file));
    field.files = others.files;
    if (others.files.length) field.dispatchEvent(Object.assign(new Event("change", { bubbles: true }), { isOurs: true }));
  }, true);
}
