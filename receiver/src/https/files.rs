//! A certificate of the user's own, read again when it changes.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::time::sleep;

use super::{Certificate, Certificates, ROUND};

pub(super) struct Files {
    certificates: Arc<Certificates>,
    /// The chain's, and the key's.
    paths: [PathBuf; 2],
    loaded: Option<[Vec<u8>; 2]>,
}

impl Files {
    pub(super) fn new(certificates: Arc<Certificates>, paths: [PathBuf; 2]) -> Self {
        Self { certificates, paths, loaded: None }
    }

    /// It goes by the contents, since a swapped link need not change any time.
    pub(super) fn load(&mut self) -> Result<(), String> {
        let read = |path: &PathBuf, name: &str| {
            std::fs::read(path).map_err(|error| format!("HOOKSHELF_TLS_{name}_FILE cannot be read: {error}"))
        };
        let contents = [read(&self.paths[0], "CERT")?, read(&self.paths[1], "KEY")?];
        if self.loaded.as_ref() != Some(&contents) {
            let [chain, key] = contents.each_ref().map(|text| hookshelf_base::body::without_bom(text));
            let unusable = |problem| {
                format!("HOOKSHELF_TLS_CERT_FILE and HOOKSHELF_TLS_KEY_FILE cannot be used: {problem}")
            };
            self.certificates.serve(Certificate::from_pem(chain, key).map_err(unusable)?);
            self.loaded = Some(contents);
        }
        Ok(())
    }

    /// The old certificate stays while the files are unusable, as they are when only one of them has been replaced.
    pub(super) async fn follow(mut self) {
        loop {
            sleep(ROUND).await;
            let error = self.load().err();
            self.certificates.note_trouble(error, None);
        }
    }
}
