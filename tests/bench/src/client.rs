//! The one MCP client that times every server: blocking pipes, and no JSON parser in the loop.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use memchr::memmem;

pub const TEXT: &str = "Hello, world! This is the text to echo.";

pub struct Client {
    pub server: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    last_id: u64,
}

impl Client {
    /// Starts a server, and shakes hands.
    pub fn start(mut command: Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (server.stdin.take(), server.stdout.take().unwrap());
        let output = BufReader::with_capacity(1 << 16, output);
        let mut client = Self { server, input, output, line: Vec::new(), last_id: 0 };
        let hello = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;
        client.ask("initialize", hello, "serverInfo");
        client.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        client
    }

    /// The names of the tools, counted.
    pub fn count_tools(&mut self) -> usize {
        memmem::find_iter(self.ask("tools/list", "{}", "tools"), "\"inputSchema\"").count()
    }

    /// Calls a tool, whose answer must hold `expected`.
    pub fn call(&mut self, tool: &str, args: &str, expected: &str) -> &[u8] {
        self.ask("tools/call", &format!(r#"{{"name":"{tool}","arguments":{args}}}"#), expected)
    }

    pub fn echo(&mut self, tool: &str) {
        self.call(tool, &format!(r#"{{"text":"{TEXT}"}}"#), TEXT);
    }

    /// Makes `calls` echoes, with `window` of them open at all times.
    pub fn flood(&mut self, tool: &str, calls: usize, window: usize) {
        let params = format!(r#"{{"name":"{tool}","arguments":{{"text":"{TEXT}"}}}}"#);
        let (mut sent, mut answered) = (0, 0);
        while answered < calls {
            let room = (window - (sent - answered)).min(calls - sent);
            let requests: String = (0..room).map(|_| self.request("tools/call", &params)).collect();
            self.write(&requests);
            sent += room;
            loop {
                self.expect(TEXT);
                answered += 1;
                if !self.output.buffer().contains(&b'\n') {
                    break;
                }
            }
        }
    }

    /// Reads a line, which must hold `words`.
    pub fn expect(&mut self, words: &str) -> &[u8] {
        self.line.clear();
        self.output.read_until(b'\n', &mut self.line).unwrap();
        let has_words = memmem::find(&self.line, words.as_bytes()).is_some();
        assert!(has_words, "no {words:?} in: {:.500}", String::from_utf8_lossy(&self.line));
        &self.line
    }

    fn ask(&mut self, method: &str, params: &str, expected: &str) -> &[u8] {
        let request = self.request(method, params);
        self.write(&request);
        self.expect(expected)
    }

    fn request(&mut self, method: &str, params: &str) -> String {
        self.last_id += 1;
        format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"{method}\",\"params\":{params}}}\n",
            self.last_id
        )
    }

    fn write(&mut self, text: &str) {
        self.input.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.input = None;
        self.server.wait().unwrap();
    }
}
