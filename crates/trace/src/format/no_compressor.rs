//! In place of `compressor`, where there is no zstd: planes are stored as they are, and packed ones cannot be read.

use std::marker::PhantomData;

pub(super) struct Settings;

pub(super) const FULL: Settings = Settings;
pub(super) const LONG_REPEATS: Settings = Settings;

pub(super) fn entropy_coding() -> Settings {
    Settings
}

pub(super) enum Compressor {}

impl Compressor {
    pub(super) fn new() -> Option<Self> {
        None
    }

    pub(super) fn compress(
        &mut self,
        _bytes: &[u8],
        _settings: Settings,
        _packed: &mut Vec<u8>,
    ) -> Option<()> {
        None
    }
}

pub(super) struct DCtx<'a>(PhantomData<&'a ()>);

impl DCtx<'_> {
    pub(super) fn try_create() -> Option<Self> {
        None
    }

    pub(super) fn decompress(&mut self, _plane: &mut Vec<u8>, _packed: &[u8]) -> Result<(), ()> {
        Err(())
    }
}
