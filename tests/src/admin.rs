//! What an admin does to a running node, and looks for in its status.

use serde_json::Value;

use crate::{Node, PeerStatus, Settings, wait_for};

impl Node {
    #[track_caller]
    pub fn reload(&self) {
        self.run("reload", &[]).success();
    }

    #[track_caller]
    pub fn reconfigure(&mut self, change: impl FnOnce(&mut Settings)) {
        self.configure(change);
        self.reload();
    }

    /// All of `status --json`, with these further arguments.
    #[track_caller]
    pub fn status_json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run("status", &[&["--json"], arguments].concat()).success()).expect("JSON")
    }

    /// Gives the text of the alarm of this kind, once it is both in the status and in the log.
    #[track_caller]
    pub fn wait_for_alarm(&self, kind: &str) -> String {
        wait_for(&format!("node {} raises the alarm {kind:?}", self.id()), || {
            let alarms = self.status().alarms;
            let alarm = alarms.iter().filter_map(Value::as_str).find(|alarm| alarm.starts_with(kind));
            alarm.filter(|_| self.log().contains(kind)).map(String::from).ok_or(format!("{alarms:?}"))
        })
    }

    #[track_caller]
    pub fn wait_for_no_alarm(&self) {
        wait_for(&format!("node {} has no alarm", self.id()), || {
            let alarms = self.status().alarms;
            if alarms.is_empty() { Ok(()) } else { Err(format!("{alarms:?}")) }
        });
    }

    /// Waits until a link has failed for this cause.
    #[track_caller]
    pub fn wait_for_link_error(&self, cause: &str) {
        wait_for(&format!("node {} blames a link on {cause:?}", self.id()), || {
            let peers = self.status().peers;
            let blamed = |peer: &PeerStatus| peer.error.as_ref().is_some_and(|error| error.contains(cause));
            if peers.iter().any(blamed) { Ok(()) } else { Err(format!("{peers:#?}")) }
        });
    }

    /// Waits until `status --cluster --json` gives these verdicts on the node's peers.
    #[track_caller]
    pub fn wait_for_verdicts(&self, expected: &[&str]) {
        wait_for(&format!("node {} finds its peers {expected:?}", self.id()), || {
            let findings = self.status_json(&["--cluster"])["cluster"].take();
            let verdicts: Vec<_> = findings.as_array().into_iter().flatten().map(|peer| &peer["verdict"]).collect();
            if verdicts == expected { Ok(()) } else { Err(findings.to_string()) }
        });
    }
}
