const [form] = document.forms;
const [output] = document.getElementsByTagName("output");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { url, token } = Object.fromEntries(new FormData(form));
  const headers = { authorization: `Bearer ${token}` };
  const answer = await fetch("api/links", {
    method: "POST",
    headers,
    body: JSON.stringify({ url }),
  });
  const made = answer.ok && new URL((await answer.json()).code, location.href).href;
  output.value = made || (await answer.text());
});
