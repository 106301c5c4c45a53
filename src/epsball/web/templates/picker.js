// Gradio provides `element` and `trigger`. A file goes to the server inside the event, not into a shared cache.
element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-place]");
  if (button) trigger("select", { place: Number(button.dataset.place) });
});
element.addEventListener("change", (event) => {
  const input = event.target, file = input.files[0];
  if (!file) return;
  const send = (content) => {
    input.value = "";
    trigger("upload", { name: file.name, content });
  };
  if (file.size > Number(input.dataset.most)) return send(null);
  const reader = new FileReader();
  reader.onloadend = () => send((reader.result ?? "").split(",")[1] ?? "");
  reader.readAsDataURL(file);
});
