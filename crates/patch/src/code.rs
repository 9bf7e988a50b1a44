//! The buffer that stubs are written to, and the probes that the caller puts in them.

/// The code that records an event.
///
/// A probe runs only where the stack pointer points at the return address. It must keep every
/// register, but may change the flags and the red zone.
pub trait Probes {
    /// The most that `enter`, `leave_and_return` and `leave` append.
    fn max_bytes(&self) -> [usize; 3];

    /// Appends code that falls through at its end, and gives the address in it where control must arrive.
    fn enter(&self, function: usize, code: &mut Code) -> u64;

    /// Appends code that stands in place of a plain `ret`.
    fn leave_and_return(&self, code: &mut Code);

    /// Appends code that falls through to a tail jump, or to a `ret` that pops arguments.
    fn leave(&self, code: &mut Code);
}

/// Stubs as they are being written. If they do not fit, or a target is too far, assembling fails.
pub struct Code<'a> {
    buffer: &'a mut [u8],
    start: u64,
    length: usize,
    has_failed: bool,
}

impl<'a> Code<'a> {
    /// An empty one, for a buffer that will be mapped at `start`.
    pub fn new(buffer: &'a mut [u8], start: u64) -> Self {
        Self { buffer, start, length: 0, has_failed: false }
    }

    /// Where the next byte will be in memory.
    #[inline]
    pub fn address(&self) -> u64 {
        self.start.wrapping_add(self.length as u64)
    }

    /// Appends bytes.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        match self.buffer.get_mut(self.length..self.length + bytes.len()) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.has_failed = true,
        }
        self.length += bytes.len();
    }

    /// Appends a 32-bit displacement that ends its instruction.
    #[inline]
    pub fn relative(&mut self, target: u64) {
        let displacement = displacement(self.address(), target);
        self.has_failed |= displacement.is_none();
        self.bytes(&displacement.unwrap_or_default());
    }

    /// How many bytes have been written, or `None` after a failure.
    #[inline]
    pub fn written(&self) -> Option<usize> {
        (!self.has_failed).then_some(self.length)
    }

    /// Points the displacement at an earlier offset to `target`.
    pub(crate) fn point(&mut self, offset: u32, target: u64) -> Option<()> {
        let displacement = displacement(self.start.wrapping_add(offset.into()), target)?;
        *self.buffer.get_mut(offset as usize..)?.first_chunk_mut()? = displacement;
        Some(())
    }
}

/// The four bytes at `place` that end an instruction and lead to `target`.
#[inline]
pub fn displacement(place: u64, target: u64) -> Option<[u8; 4]> {
    i32::try_from(target.wrapping_sub(place.wrapping_add(4)) as i64).ok().map(i32::to_le_bytes)
}
