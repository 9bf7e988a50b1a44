//! Short texts in shared words, padded with zeros. Whatever announces a text orders it, so the
//! words are relaxed.

use std::sync::atomic::{AtomicU64, Ordering};

/// Stores as much of `bytes` as fits.
pub(crate) fn store(words: &[AtomicU64], bytes: &[u8]) {
    let mut pieces = bytes.chunks(8);
    for word in words {
        let (piece, mut padded) = (pieces.next().unwrap_or(&[]), [0; 8]);
        padded[..piece.len()].copy_from_slice(piece);
        word.store(u64::from_le_bytes(padded), Ordering::Relaxed);
    }
}

pub(crate) fn load(words: &[AtomicU64]) -> impl Iterator<Item = u8> {
    words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes()).take_while(|&byte| byte != 0)
}

pub(crate) fn load_string(words: &[AtomicU64]) -> String {
    String::from_utf8_lossy(&load(words).collect::<Vec<u8>>()).into_owned()
}
