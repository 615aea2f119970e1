//! Drives a headless Chromium over its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PATIENCE, scratch, supervised, wait_for};

/// Chromium takes the pipe as descriptors 3 and 4. No name resolves, so it reaches only the test.
const LAUNCH: &str = r#"
    browser=${CHROMIUM:-$(command -v chromium || command -v chromium-browser || command -v google-chrome)}
    exec "$browser" --headless --remote-debugging-pipe --user-data-dir="$1" --no-sandbox \
        --disable-gpu --disable-dev-shm-usage --disable-background-networking --no-first-run \
        --disable-component-update --disable-breakpad --no-proxy-server --hide-scrollbars \
        --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' 3<&0 4>&1 </dev/null >/dev/null
"#;

/// Finds the last thing with this text that can be pressed, within the open dialog if there is one.
const FIND: &str = r#"(text) => [...(document.querySelector("dialog") ?? document)
    .querySelectorAll("a[href], button:enabled, label, summary")]
    .findLast((it) => it.innerText.trim().startsWith(text))"#;

pub(crate) struct Browser {
    process: Child,
    incoming: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    /// Uncaught exceptions, and what the content security policy blocked.
    faults: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let profile = scratch();
        let mut command = supervised("sh");
        command.args(["-c", LAUNCH, "sh"]).arg(profile.path()).env("TMPDIR", profile.path());
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = piped.spawn().unwrap();
        let ((sender, incoming), output) = (mpsc::channel(), process.stdout.take().unwrap());
        thread::spawn(move || {
            for message in BufReader::new(output).split(0).map_while(Result::ok) {
                let _ = sender.send(serde_json::from_slice(&message).unwrap_or_default());
            }
        });
        let mut browser = Self {
            process,
            incoming,
            session: None,
            calls: 0,
            faults: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].clone());
        for domain in ["Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let screen =
            json!({ "width": 1360, "height": 820, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser
    }

    #[track_caller]
    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let _ = self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes());
        loop {
            let mut message = self.incoming.recv_timeout(PATIENCE).unwrap_or_else(|cause| {
                panic!(
                    "Chromium did not answer {method} ({cause}); run scripts/setup, or set CHROMIUM"
                )
            });
            if message["id"] == self.calls {
                // A page that is being replaced cannot run a script; the caller asks again.
                assert!(message["error"].is_null() || method == "Runtime.evaluate", "{message}");
                return message["result"].take();
            }
            let blocked = message["params"]["entry"]["source"] == "security";
            if blocked || message["method"] == "Runtime.exceptionThrown" {
                self.faults.push(message);
            }
        }
    }

    #[track_caller]
    pub(crate) fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    #[track_caller]
    pub(crate) fn evaluate(&mut self, script: &str) -> Value {
        let script = json!({ "expression": script, "returnByValue": true });
        self.call("Runtime.evaluate", script)["result"]["value"].take()
    }

    /// Waits until the element shows each of the texts, and returns all that it shows.
    #[track_caller]
    pub(crate) fn sees(&mut self, selector: &str, texts: &[&str]) -> String {
        let script = format!("document.querySelector({})?.innerText", json!(selector));
        wait_for(&format!("{selector} to show {texts:?}"), || {
            let shown = self.evaluate(&script).as_str()?.to_owned();
            texts.iter().all(|text| shown.contains(text)).then_some(shown)
        })
    }

    /// Uses the link, button or field with this text as someone without a mouse would.
    #[track_caller]
    pub(crate) fn press(&mut self, text: &str) {
        let focus = format!(
            "{{ const found = ({FIND})({}), it = found?.control ?? found; it?.focus(); it === document.activeElement && it.tagName }}",
            json!(text)
        );
        let tag = wait_for(&format!("{text:?} to take the focus"), || {
            self.evaluate(&focus).as_str().map(str::to_owned)
        });
        if ["A", "BUTTON", "SUMMARY"].contains(&tag.as_str()) {
            self.key("Enter", "\r", 13);
        }
    }

    #[track_caller]
    pub(crate) fn fill(&mut self, label: &str, text: &str) {
        self.press(label);
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }

    pub(crate) fn key(&mut self, key: &str, text: &str, code: u8) {
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Saves the page in the directory that `POSTROAD_SCREENSHOTS` names, if it is set.
    pub(crate) fn screenshot(&mut self, name: &str) {
        let Some(directory) = std::env::var_os("POSTROAD_SCREENSHOTS") else { return };
        let shot = self.call("Page.captureScreenshot", json!({}));
        let image = STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&directory).join(format!("{name}.png")), image).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if thread::panicking() {
            let page = (self.process.try_wait().is_ok_and(|end| end.is_none()))
                .then(|| self.evaluate("document.body.innerText"));
            eprintln!("--- the page shows: {page:?}\n--- its faults: {:?}", self.faults);
        }
        // Chromium ends, with all its processes, when its pipe closes.
        self.process.stdin = None;
        let _ = self.process.wait();
        assert!(thread::panicking() || self.faults.is_empty(), "{:#?}", self.faults);
    }
}
