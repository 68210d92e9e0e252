// Serves the host page on loopback, and uses the checklist in it as a person would.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, resolve } from "node:path";
import { build } from "esbuild";
import { chromium } from "playwright-core";

const [url, port, host, program] = process.argv.slice(1);
const stdin = { contents: host, resolveDir: process.cwd() };
const [bundle] = (await build({ stdin, bundle: true, format: "esm", write: false })).outputFiles;

// The view inherits this policy, which is the extension's default but for the host's own requests.
const policy = `default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'unsafe-inline'; connect-src ${url}`;
const pages = createServer((request, response) => {
  const isScript = request.url === "/host.js";
  response.writeHead(200, { "content-type": isScript ? "text/javascript" : "text/html", "content-security-policy": policy });
  response.end(isScript ? bundle.text : '<!doctype html><body><script type="module" src="/host.js"></script>');
});
await once(pages.listen(port, "127.0.0.1"), "listening");

const browser = await chromium.launch({
  executablePath: process.env.PATH.split(delimiter).map((folder) => resolve(folder, program)).find(existsSync),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
try {
  const page = await browser.newPage({ viewport: { width: 440, height: 220 } });
  page.setDefaultTimeout(100_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (message) => message.type() === "error" && console.error(message.text()));
  await page.goto(`http://127.0.0.1:${port}/`);

  const input = { new_items: ["Write the notes", "Tag the release", "Announce <b>1.0</b>"] };
  const seen = await page.evaluate(([url, input]) => showTool(url, "show_checklist", input), [url, input]);
  assert.deepEqual(seen, { forModel: ["show_checklist"], isView: true, modes: ["inline"] });

  const view = page.frameLocator("iframe");
  await view.getByText("0 of 3 done").waitFor();
  await view.getByLabel("Tag the release").click();
  await view.getByText("1 of 3 done").waitFor();
  assert.deepEqual(await view.locator("label").allTextContents(), input.new_items);
  if (process.env.MCP_SCREENSHOT) await page.screenshot({ path: process.env.MCP_SCREENSHOT });

  await page.evaluate(() => bridge.setHostContext({ theme: "dark" }));
  await view.locator("html[style*=dark]").waitFor();
  await page.evaluate(() => bridge.sendToolCancelled({ reason: "user action" }));
  await view.getByText("Cancelled.").waitFor();

  const failure = { isError: true, content: [{ type: "text", text: "Try later." }], structuredContent: { retry: true } };
  await page.evaluate((failure) => void (bridge.oncalltool = async () => failure), failure);
  await view.getByLabel("Write the notes").click();
  await view.getByText("Try later.").waitFor();
  assert.equal(await view.getByLabel("Write the notes").isChecked(), false);

  // A narrower frame wraps the lines, and the view asks for the height that they need.
  const height = await view.locator("body").evaluate((body) => body.offsetHeight);
  await page.evaluate(() => (document.querySelector("iframe").style.width = "100px"));
  await page.locator("iframe").evaluate(async (frame, before) => {
    while (frame.clientHeight <= before) await new Promise((resume) => setTimeout(resume, 20));
  }, height);
  await page.evaluate(() => bridge.teardownResource({}));
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
  pages.close();
}
