//! zstd's compressor, with one setting that `zstd-safe` offers only under its `experimental` feature.
//!
//! That feature is outside semver, and turning it on can stop a user's own project from compiling.
//! So the setting is made by its number, and only in versions of zstd that are known to have it.

use std::ffi::c_int;
use std::ptr::NonNull;

pub(super) use zstd_safe::DCtx;
use zstd_safe::zstd_sys::{self, ZSTD_CCtx, ZSTD_ResetDirective, ZSTD_cParameter};

const LEVEL: c_int = ZSTD_cParameter::ZSTD_c_compressionLevel as c_int;
const HASH_BITS: c_int = ZSTD_cParameter::ZSTD_c_hashLog as c_int;
const SHORTEST_MATCH: c_int = ZSTD_cParameter::ZSTD_c_minMatch as c_int;
/// `ZSTD_c_literalCompressionMode`. Set to 1, it keeps entropy coding on at a negative level.
const ENTROPY_CODING: c_int = 1002;
/// zstd 1.4.0 up to any 1.6.
const VERSIONS_WITH_ENTROPY_CODING: std::ops::Range<u32> = 10_400..10_700;

unsafe extern "C" {
    /// The declaration in `zstd-sys` takes an enum, in which this setting has no lasting name.
    fn ZSTD_CCtx_setParameter(context: *mut ZSTD_CCtx, parameter: c_int, value: c_int) -> usize;
}

/// Parameters of zstd, each with its value.
pub(super) type Settings = &'static [(c_int, c_int)];

pub(super) const FULL: Settings = &[(LEVEL, 1)];
/// A negative level is how far to skip between attempts to match, and also turns entropy coding off.
pub(super) const LONG_REPEATS: Settings = &[(LEVEL, -4)];
const ONLY_ENTROPY: Settings = &[(LEVEL, -(1 << 16)), (ENTROPY_CODING, 1)];
/// The nearest that stable settings come. They compress as well, but take up to three times as long.
const MOSTLY_ENTROPY: Settings = &[(LEVEL, 1), (HASH_BITS, 6), (SHORTEST_MATCH, 7)];

/// Entropy coding, with as little search for repeats as this zstd allows.
pub(super) fn entropy_coding() -> Settings {
    if VERSIONS_WITH_ENTROPY_CODING.contains(&zstd_safe::version_number()) {
        ONLY_ENTROPY
    } else {
        MOSTLY_ENTROPY
    }
}

pub(super) struct Compressor(NonNull<ZSTD_CCtx>);

impl Compressor {
    /// `None` if memory is short.
    pub(super) fn new() -> Option<Self> {
        // SAFETY: it has no preconditions.
        NonNull::new(unsafe { zstd_sys::ZSTD_createCCtx() }).map(Self)
    }

    /// Replaces what is in `packed` by one zstd frame that holds `bytes`.
    pub(super) fn compress(&mut self, bytes: &[u8], settings: Settings, packed: &mut Vec<u8>) -> Option<()> {
        // SAFETY: it takes any number.
        let checked = |code: usize| (unsafe { zstd_sys::ZSTD_isError(code) } == 0).then_some(code);
        let (context, everything) = (self.0.as_ptr(), ZSTD_ResetDirective::ZSTD_reset_session_and_parameters);
        // SAFETY: the context is alive, and `&mut self` keeps others from it.
        checked(unsafe { zstd_sys::ZSTD_CCtx_reset(context, everything) })?;
        for &(parameter, value) in settings {
            // SAFETY: the same holds, and zstd refuses a parameter or value that it does not know.
            checked(unsafe { ZSTD_CCtx_setParameter(context, parameter, value) })?;
        }
        packed.clear();
        packed.reserve(zstd_safe::compress_bound(bytes.len()));
        let (to, room) = (packed.as_mut_ptr().cast(), packed.capacity());
        // SAFETY: each pointer comes with the size of its buffer, and the two do not overlap.
        let size = checked(unsafe {
            zstd_sys::ZSTD_compress2(context, to, room, bytes.as_ptr().cast(), bytes.len())
        })?;
        // SAFETY: zstd has written this many bytes, within the capacity.
        unsafe { packed.set_len(size) };
        Some(())
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        // SAFETY: the context is alive, and is not used again.
        unsafe { zstd_sys::ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_of_four_values_takes_about_two_bits_a_byte() {
        assert_eq!(
            entropy_coding(),
            ONLY_ENTROPY,
            "look up the parameter in the new zstd, and add its version"
        );
        let states = std::iter::successors(Some(1u64), |state| {
            Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
        });
        let noise: Vec<u8> = states.map(|state| (state >> 62) as u8).take(40_000).collect();
        let (mut compressor, mut packed) = (Compressor::new().unwrap(), Vec::new());
        for (settings, most) in [(ONLY_ENTROPY, 10_100), (MOSTLY_ENTROPY, 13_000)] {
            compressor.compress(&noise, settings, &mut packed).unwrap();
            assert!(packed.len() < most, "{settings:?} gives {} bytes", packed.len());
            let mut unpacked = Vec::with_capacity(noise.len());
            zstd_safe::decompress(&mut unpacked, &packed).unwrap();
            assert!(unpacked == noise);
        }
    }
}
