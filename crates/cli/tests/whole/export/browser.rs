//! Drives headless Chromium through its DevTools pipe, which opens no port.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Running, Scratch, wait_for};

const TIMEOUT: Duration = Duration::from_secs(180);
const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--user-data-dir=profile",
    "--window-size=1400,1000",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    pipe: BufReader<UnixStream>,
    session: Option<String>,
    last_id: u64,
    /// Console messages, uncaught exceptions, and requests for anything but the page and its own server.
    complaints: Vec<Value>,
    process: Running,
    _folder: Scratch,
}

impl Browser {
    /// Starts `chromium`, or the program that `CHROMIUM` names.
    pub fn start() -> Self {
        let folder = Scratch::new();
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(TIMEOUT)).unwrap();
        ours.set_write_timeout(Some(TIMEOUT)).unwrap();
        let mut command = folder.command("sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&0 </dev/null"#, "sh"]).args(FLAGS);
        // SAFETY: `geteuid` has no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            command.arg("--no-sandbox");
        }
        command.env("XDG_CONFIG_HOME", folder.path("")).env("TMPDIR", folder.path(""));
        let process = Running::start(command.stdin(OwnedFd::from(theirs)));
        drop(command);
        let pipe = BufReader::new(ours);
        let mut browser =
            Self { pipe, session: None, last_id: 0, complaints: Vec::new(), process, _folder: folder };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].as_str().map(Into::into);
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = json!(session);
        }
        let sent = self.pipe.get_mut().write_all(format!("{request}\0").as_bytes());
        loop {
            let mut bytes = Vec::new();
            let received = self.pipe.read_until(0, &mut bytes);
            assert_eq!(bytes.pop(), Some(0), "{method}: {sent:?}, {received:?}\n{}", self.process.printed(2));
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            let is_complaint = match message["method"].as_str().unwrap_or_default() {
                "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" | "Log.entryAdded" => true,
                "Network.requestWillBeSent" => {
                    let address = message["params"]["request"]["url"].as_str().unwrap();
                    let page = message["params"]["documentURL"].as_str().unwrap().split('#').next().unwrap();
                    let is_own = page.starts_with("http://127.0.0.1:") && address.starts_with(page);
                    message["params"]["type"] != "Document" && !address.starts_with("data:") && !is_own
                }
                _ => false,
            };
            self.complaints.extend(is_complaint.then_some(message));
        }
    }

    #[track_caller]
    pub fn open(&mut self, file: &Path) {
        self.go(&format!("file://{}", file.display()));
    }

    /// Loads a page anew, even if it is the one that is open.
    #[track_caller]
    pub fn go(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": "about:blank"}));
        self.wait_until("location.href == 'about:blank'");
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("document.title.includes('·')");
        self.settle();
    }

    /// Waits for the URL to catch up with a gesture.
    pub fn url(&mut self) -> String {
        self.value("new Promise(done => setTimeout(() => done(location.href), 200))").as_str().unwrap().into()
    }

    pub fn reload(&mut self) {
        let url = self.url();
        self.go(&url);
    }

    pub fn back(&mut self) {
        self.value("new Promise(done => { addEventListener('popstate', () => done(), {once: true}); history.back() })");
        self.settle();
    }

    pub fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.settle();
    }

    /// Lets the page get its answers, lay itself out and draw.
    pub fn settle(&mut self) {
        self.wait_until(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))
                .then(() => document.body.ariaBusy != 'true')",
        );
    }

    /// Presses keys, such as `2 / Enter`.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                "Escape" => (27, ""),
                _ => (0, if key.len() == 1 { key } else { "" }),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
            self.settle();
        }
    }

    pub fn tab(&mut self, title: &str) {
        self.click(".tabs button", title);
    }

    /// The text of the first match.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).into_iter().next().unwrap_or_else(|| panic!("no {selector}"))
    }

    /// The value of a JavaScript expression. Fails if the page has complained so far.
    #[track_caller]
    pub fn value(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(self.complaints.is_empty(), "{:#?}", self.complaints);
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        wait_for(condition, || (self.value(condition) == true).then_some(()));
    }

    /// The text of each element that matches a CSS selector.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self
            .value(&format!("[...document.querySelectorAll({})].map(it => it.textContent)", json!(selector)));
        serde_json::from_value(texts).unwrap()
    }

    /// Scrolls to the first match of `selector` that holds `text`, and gives its left, top, width and height.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> [f64; 4] {
        let place = self.value(&format!(
            "{{ const found = [...document.querySelectorAll({})].find(it => it.textContent.includes({}));
                found.scrollIntoView({{block: 'center'}});
                const box = found.getBoundingClientRect();
                [box.left, box.top, box.width, box.height] }}",
            json!(selector),
            json!(text)
        ));
        self.settle();
        serde_json::from_value(place).unwrap()
    }

    fn mouse(&mut self, kind: &str, button: &str, (x, y): (f64, f64)) {
        self.call(
            "Input.dispatchMouseEvent",
            json!({"type": kind, "button": button, "x": x, "y": y, "clickCount": 1}),
        );
    }

    pub fn hover(&mut self, place: (f64, f64)) {
        self.mouse("mouseMoved", "none", place);
        self.settle();
    }

    pub fn drag(&mut self, from: (f64, f64), to: (f64, f64)) {
        self.mouse("mouseMoved", "none", from);
        self.mouse("mousePressed", "left", from);
        self.mouse("mouseMoved", "left", to);
        self.mouse("mouseReleased", "left", to);
        self.settle();
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let [left, top, width, height] = self.find(selector, text);
        let middle = (left + width / 2.0, top + height / 2.0);
        self.drag(middle, middle);
    }

    /// Replaces the text of an input, as typing does.
    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.value(&format!(
            "{{ const input = document.querySelector({}); input.focus(); input.select() }}",
            json!(selector)
        ));
        self.call("Input.insertText", json!({"text": text}));
        self.settle();
    }
}
