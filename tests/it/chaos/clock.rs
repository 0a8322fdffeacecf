//! A row in each index that counts up, and a reader that checks all along that no `live` reply is over 10 s old.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::mysql::Db;
use crate::support::pause;

const TENANT: u32 = 99;
const MAX_AGE: Duration = Duration::from_secs(10);

pub struct Clock {
    /// When each tick had been committed.
    ticks: Arc<Mutex<Vec<Instant>>>,
    is_over: Arc<AtomicBool>,
    reader: JoinHandle<usize>,
}

impl Clock {
    /// The reader asks the process at this address.
    pub fn start(address: &str) -> Self {
        let urls =
            ["sheet", "second"].map(|index| format!("http://{address}/v1/indexes/{index}/tenants/{TENANT}/query"));
        let ticks = Arc::<Mutex<Vec<Instant>>>::default();
        let is_over = Arc::<AtomicBool>::default();
        let reader = std::thread::spawn({
            let (ticks, is_over) = (ticks.clone(), is_over.clone());
            move || urls.iter().cycle().take_while(|_| !is_over.load(SeqCst)).filter(|url| check(url, &ticks)).count()
        });
        Self { ticks, is_over, reader }
    }

    pub fn tick(&self, db: &mut Db) {
        assert!(!self.reader.is_finished(), "the reader has seen an old reply");
        let number = self.ticks.lock().unwrap().len();
        for table in ["sheet_rows", "second_rows"] {
            db.run(&format!(
                "REPLACE INTO {table} (id, tenant_id, details) VALUES (1, {TENANT}, JSON_OBJECT('tick', {number}))"
            ));
        }
        self.ticks.lock().unwrap().push(Instant::now());
    }

    /// Returns how many `live` replies were checked.
    pub fn stop(self) -> usize {
        self.is_over.store(true, SeqCst);
        self.reader.join().unwrap()
    }
}

/// Returns whether there was a `live` reply with a tick in it.
fn check(url: &str, ticks: &Mutex<Vec<Instant>>) -> bool {
    pause(50);
    let asked_at = Instant::now();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let Ok(text) = agent.post(url).send("{}").and_then(|mut reply| reply.body_mut().read_to_string()) else {
        return false;
    };
    let reply: Value = serde_json::from_str(&text).unwrap();
    let Some(seen) = reply["rows"][0]["details"]["tick"].as_u64().filter(|_| reply["state"] == "live") else {
        return false;
    };
    let missed = ticks.lock().unwrap().get(seen as usize + 1).copied();
    assert!(missed.is_none_or(|committed_at| asked_at < committed_at + MAX_AGE), "{url}: {reply}");
    true
}
