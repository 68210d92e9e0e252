//! An HTTP/1.1 client on a bare socket, for what no library would send.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use mcp::types::meta;
use serde_json::{Value, json};

use crate::PATIENCE;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

/// A request for `/mcp`. Every JSON-RPC request has the id 1.
#[derive(Clone)]
pub struct Request {
    method: &'static str,
    headers: Vec<(&'static str, String)>,
    /// Its JSON.
    pub body: String,
}

impl Request {
    /// A request of a modern client that can be asked, and that follows tasks.
    pub fn modern(method: &str, mut params: Value) -> Self {
        params["_meta"][meta::PROTOCOL_VERSION] = MODERN.into();
        params["_meta"][meta::CLIENT_CAPABILITIES] =
            json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
        let request = Self::post(json!({"id": 1, "method": method, "params": params}));
        let name = params["name"].as_str().or(params["taskId"].as_str());
        let request = name.into_iter().fold(request, |request, name| request.header("mcp-name", name));
        request.header("mcp-protocol-version", MODERN).header("mcp-method", method)
    }

    /// A modern call that asks for progress.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::modern("tools/call", call_params(tool, arguments))
    }

    /// A modern stream of the changes to one resource.
    pub fn listen(uri: &str) -> Self {
        Self::modern("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": [uri]}}))
    }

    /// Sets a header.
    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_string()));
        self
    }

    /// Changes the body.
    pub fn edit(self, edit: impl FnOnce(&str) -> String) -> Self {
        Self { body: edit(&self.body), ..self }
    }

    /// The request line and the headers. None says how long the body is, unless it was set.
    pub fn head(&self) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("{} /mcp HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n", self.method)
    }

    /// All of it, with a `Content-Length`.
    pub fn whole(&self) -> String {
        self.clone().header("content-length", self.body.len()).head() + &self.body
    }

    /// Any message, with no header that names a revision or a session.
    pub fn post(mut message: Value) -> Self {
        message["jsonrpc"] = "2.0".into();
        let request = Self { method: "POST", headers: Vec::new(), body: message.to_string() };
        request.header("content-type", "application/json").header("accept", "application/json, text/event-stream")
    }
}

fn call_params(tool: &str, arguments: Value) -> Value {
    json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}})
}

/// A session of a legacy client that can be asked.
pub struct Session {
    id: String,
    revision: &'static str,
}

impl Session {
    /// Sends `initialize`.
    pub fn open(connection: &mut Connection) -> Self {
        Self::open_for(connection, LEGACY)
    }

    /// The same for another revision than the last legacy one.
    pub fn open_for(connection: &mut Connection, revision: &'static str) -> Self {
        let info = json!({"name": "agent", "version": "1"});
        let params = json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}, "clientInfo": info});
        let reply = connection.ask(&Request::post(json!({"id": 1, "method": "initialize", "params": params})));
        let id = connection.header("mcp-session-id").unwrap_or_else(|| panic!("no session: {reply}"));
        Self { id: id.into(), revision }
    }

    /// Any message.
    pub fn post(&self, message: Value) -> Request {
        Request::post(message).header("mcp-session-id", &self.id).header("mcp-protocol-version", self.revision)
    }

    /// A call that asks for progress.
    pub fn call(&self, tool: &str, arguments: Value) -> Request {
        self.post(json!({"id": 1, "method": "tools/call", "params": call_params(tool, arguments)}))
    }

    /// The answer `{ok}` to `ask`.
    pub fn answer(&self, ask: &Value, ok: bool) -> Request {
        self.post(json!({"id": ask["id"], "result": {"action": "accept", "content": {"ok": ok}}}))
    }

    /// A `GET` or a `DELETE`.
    pub fn without_body(&self, method: &'static str) -> Request {
        Request { method, body: String::new(), ..self.post(json!({})) }
    }
}

/// A connection, and the response that it is reading.
pub struct Connection {
    reader: BufReader<TcpStream>,
    head: String,
    /// What has come of the response's body, and has not been taken.
    unread: Vec<u8>,
    has_more_chunks: bool,
}

impl Connection {
    /// Connects.
    pub fn open(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).unwrap())
    }

    pub(crate) fn over(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { reader: BufReader::new(socket), head: String::new(), unread: Vec::new(), has_more_chunks: false }
    }

    /// Its socket.
    pub fn socket(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    /// Writes anything.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.socket().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Sends `request`, and gives the status of its response.
    pub fn send(&mut self, request: &Request) -> u16 {
        self.write(request.whole()).status()
    }

    /// Sends `request`, and gives the last message of its response.
    pub fn ask(&mut self, request: &Request) -> Value {
        self.send(request);
        self.last_message()
    }

    /// Reads the head of the next response, and none of its body.
    pub fn read_head(&mut self) {
        self.head.clear();
        while !self.head.ends_with("\r\n\r\n") {
            assert!(self.reader.read_line(&mut self.head).unwrap() > 0, "closed after {:?}", self.head);
        }
    }

    /// Begins to read the next response.
    pub fn status(&mut self) -> u16 {
        self.read_head();
        self.has_more_chunks = self.header("transfer-encoding").is_some();
        self.unread = self.read(self.header("content-length").map_or(0, |length| length.parse().unwrap()));
        self.head[9..12].parse().unwrap()
    }

    /// A header of the response.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The next message of a stream, or a plain response's only one.
    pub fn message(&mut self) -> Option<Value> {
        if self.header("content-type") == Some("application/json") {
            return serde_json::from_slice(&std::mem::take(&mut self.unread)).ok();
        }
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                if line.starts_with(b"data: {") {
                    return Some(serde_json::from_slice(&line[b"data: ".len()..]).unwrap());
                }
            }
            if !self.has_more_chunks {
                return None;
            }
            self.read_chunk();
        }
    }

    /// Reads the response to its end.
    pub fn last_message(&mut self) -> Value {
        std::iter::from_fn(|| self.message()).last().unwrap_or_else(|| panic!("no message after {:?}", self.head))
    }

    /// Waits for the server to close the connection, and gives what it had sent.
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.reader.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "the connection stayed open");
        }
        rest
    }

    fn read_chunk(&mut self) {
        let mut line = String::new();
        self.reader.read_line(&mut line).unwrap();
        let length = usize::from_str_radix(line.trim_end(), 16).expect("the stream was cut off");
        let chunk = self.read(length + "\r\n".len());
        self.unread.extend(&chunk[..length]);
        self.has_more_chunks = length > 0;
    }

    fn read(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.reader.read_exact(&mut bytes).unwrap();
        bytes
    }
}

/// The text of a tool's result.
pub fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}
