// Takes a URL as its body, and answers with that page's title.

const MOST_CHARACTERS = 100_000;

export default {
  /** @param {Request} request */
  async fetch(request) {
    const reader = (await fetch(await request.text())).body?.getReader();
    const decoder = new TextDecoder();
    let start = "";
    while (reader && start.length < MOST_CHARACTERS && !/<\/title>/i.test(start)) {
      const { done, value } = await reader.read();
      if (done) break;
      start += decoder.decode(value, { stream: true });
    }
    const title = /<title[^<>]*>([^<]{1,300})<\/title>/i.exec(start)?.[1].trim();
    return title ? new Response(title) : new Response("The page has no title\n", { status: 404 });
  },
};
