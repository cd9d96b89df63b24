//! The results so far, kept in a file so that an audit can be resumed.
//!
//! Each line is a JSON pair of a question and its answer. A question names the model's program by
//! when it was built, so no answer outlives a change to the code that it is about.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

pub struct Journal(Mutex<(File, HashMap<String, Value>)>);

impl Journal {
    /// Opens the journal, and keeps other audits out for as long as it is open.
    pub fn open(path: &Path, fresh: bool) -> Result<Self> {
        let opened = (File::options().read(true).append(true).create(true)).open(path);
        let mut file = opened.with_context(|| format!("cannot open {}", path.display()))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("another audit is using {}", path.display());
        }
        if fresh {
            file.set_len(0)?;
        }
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        // An interrupted audit may have left half a line.
        file.write_all(b"\n")?;
        let lines = text.split(|&byte| byte == b'\n');
        let answers = lines.filter_map(|line| serde_json::from_slice(line).ok());
        Ok(Self(Mutex::new((file, answers.collect()))))
    }

    pub fn get(&self, question: &str) -> Option<Value> {
        self.0.lock().unwrap().1.get(question).cloned()
    }

    pub fn put(&self, question: String, answer: Value) -> Result<()> {
        let (file, answers) = &mut *self.0.lock().unwrap();
        let line = format!("{}\n", json!([question, answer]));
        answers.insert(question, answer);
        (file.write_all(line.as_bytes())).context("cannot write the journal")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_survive_an_interruption_but_not_a_fresh_start() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("journal");
        std::fs::write(&path, "[\"a\",1]\n[\"b\",").unwrap();
        let journal = Journal::open(&path, false).unwrap();
        journal.put("c".into(), json!(3)).unwrap();
        assert!(Journal::open(&path, true).is_err(), "it is in use");
        // A child that another test is starting could keep the lock alive after a mere close.
        journal.0.lock().unwrap().0.unlock().unwrap();

        let journal = Journal::open(&path, false).unwrap();
        let answers = ["a", "b", "c"].map(|question| journal.get(question));
        assert_eq!(answers, [Some(json!(1)), None, Some(json!(3))]);
        journal.0.lock().unwrap().0.unlock().unwrap();
        assert_eq!(Journal::open(&path, true).unwrap().get("a"), None);
    }
}
