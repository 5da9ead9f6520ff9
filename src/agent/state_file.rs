//! The file in which the agent keeps its memory and its key. The file belongs on a tmpfs, which no disk can
//! stall.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Name;
use crate::self_fencing::Key;
use crate::self_fencing::agent::Memory;

pub struct StateFile {
    path: PathBuf,
    boot_id: Name,
}

#[derive(Serialize, Deserialize)]
struct Content {
    boot_id: Name,
    key: Vec<u8>,
    memory: Memory,
}

impl StateFile {
    pub fn new(folder: &Path, boot_id: Name) -> Self {
        Self { path: folder.join("agent.json"), boot_id }
    }

    /// Keeps other agents and `remove-gate` away while the result lives. It is `None` if there is no folder to
    /// lock.
    pub fn lock(&self) -> Result<Option<fs::File>, fs::TryLockError> {
        let folder =
            self.path.parent().and_then(|it| fs::create_dir_all(it).and_then(|()| fs::File::open(it)).ok());
        folder.map(|folder| folder.try_lock().map(|()| folder)).transpose()
    }

    /// An agent that finds nothing of this boot starts afresh, which is safe but needs the API server.
    pub fn load(&self) -> Option<(Memory, Option<Key>)> {
        let content: Content = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (content.boot_id == self.boot_id).then(|| (content.memory, Key::new(&content.key)))
    }

    pub fn save(&self, memory: Memory, key: Option<&Key>) -> io::Result<()> {
        let key = key.map(|key| key.bytes.clone()).unwrap_or_default();
        let bytes = serde_json::to_vec(&Content { boot_id: self.boot_id.clone(), key, memory })?;
        let draft = self.path.with_extension("draft");
        let mut options = fs::File::options();
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.write(true).create(true).truncate(true).open(&draft)?.write_all(&bytes)?;
        fs::rename(draft, &self.path)
    }

    /// Returns false if the file is still there.
    pub fn remove(&self) -> bool {
        fs::remove_file(&self.path).is_ok() || !self.path.exists()
    }
}
