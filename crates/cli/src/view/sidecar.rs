//! Keeps a trace's index in a file beside it. That is only a cache: if anything is amiss, it is made anew.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use ringtrace_export::timeline::Index;
use serde::{Deserialize, Serialize};

use super::trace_file::Fingerprint;

const MAGIC: &[u8] = b"ringtrace index\n";
/// The page is kept too if the file then has at most this share of the trace's size. Otherwise it is quick to make.
const TRACE_BYTES_PER_BYTE: u64 = 10;
const MAX_PAGE_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    /// The program that wrote it. Another may index or analyse differently.
    program: Option<(u64, std::time::SystemTime)>,
    trace: Fingerprint,
    index: &'a [u8],
    /// That of the whole trace, compressed; may be empty.
    page: &'a [u8],
}

fn program() -> Option<(u64, std::time::SystemTime)> {
    let about = std::env::current_exe().and_then(fs::metadata).ok()?;
    Some((about.len(), about.modified().ok()?))
}

pub struct Sidecar {
    path: PathBuf,
}

impl Sidecar {
    pub fn of(trace: &Path) -> Self {
        Self { path: trace.with_added_extension("index") }
    }

    fn read(&self) -> Option<Vec<u8>> {
        let mut file = self.path.is_file().then(|| File::open(&self.path).ok())??;
        let (mut magic, mut bytes) = ([0; MAGIC.len()], Vec::new());
        file.read_exact(&mut magic).ok().filter(|()| magic == MAGIC)?;
        file.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// The index, and the page if it was kept.
    pub fn load(&self, trace: &Fingerprint) -> Option<(Index, Option<Vec<u8>>)> {
        let bytes = self.read()?;
        let stored: Stored = postcard::from_bytes(&bytes).ok()?;
        (stored.program == program() && stored.trace == *trace).then_some(())?;
        let mut page = Vec::new();
        let has_page = ZlibDecoder::new(stored.page)
            .take(MAX_PAGE_BYTES)
            .read_to_end(&mut page)
            .is_ok_and(|size| size > 0);
        Some((Index::from_bytes(stored.index)?, has_page.then_some(page)))
    }

    /// The page has names from the trace, so the file gets the trace's `permissions`.
    pub fn save(
        &self,
        trace: Fingerprint,
        permissions: fs::Permissions,
        index: &[u8],
        page: Option<&[u8]>,
    ) -> Result<()> {
        let is_ours = self.path.symlink_metadata().is_err() || self.read().is_some();
        ensure!(is_ours, "{} is another file", self.path.display());
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::default());
        packer.write_all(page.unwrap_or_default())?;
        let packed = packer.finish()?;
        let fits = (index.len() + packed.len()) as u64 <= trace.length / TRACE_BYTES_PER_BYTE;
        if page.is_some() && !fits {
            return Ok(());
        }
        let stored = Stored { program: program(), trace, index, page: &packed };
        let folder = self.path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&postcard::to_extend(&stored, MAGIC.to_vec())?)?;
        file.as_file().set_permissions(permissions)?;
        file.persist(&self.path)?;
        Ok(())
    }
}
