// A host page: the official client talks to the server, and the official bridge to the view.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import * as apps from "@modelcontextprotocol/ext-apps/app-bridge";

window.showTool = async (url, name, input) => {
  const info = { name: "host", version: "1.0.0" };
  const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [apps.RESOURCE_MIME_TYPE] } };
  const client = new Client(info, { capabilities: { extensions } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  const { tools } = await client.listTools();
  const uri = apps.getToolUiResourceUri(tools.find((tool) => tool.name === name));
  const [view] = (await client.readResource({ uri })).contents;

  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.sandbox = "allow-scripts";
  frame.style = `width: 420px; border: ${view._meta.ui.prefersBorder ? "1px solid #bbb" : "none"}; border-radius: 8px`;
  const bridge = new apps.AppBridge(client, info, { serverTools: {} }, { hostContext: { theme: "light" } });
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  await bridge.connect(new apps.PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = view.text;
  await initialized;
  await bridge.sendToolInput({ arguments: input });
  await bridge.sendToolResult(await client.callTool({ name, arguments: input }));
  window.bridge = bridge;

  const forModel = tools.filter((tool) => !apps.isToolVisibilityAppOnly(tool)).map((tool) => tool.name);
  const modes = bridge.getAppCapabilities().availableDisplayModes;
  return { forModel, isView: view.mimeType === apps.RESOURCE_MIME_TYPE, modes };
};
