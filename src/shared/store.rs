//! An array that is kept in pieces.

/// Items that are all zeros at first.
pub(crate) trait Store<T> {
    /// The items from `start` to the end of the piece that holds it. A piece that nobody has needed yet
    /// is made only if `makes`.
    fn from(&self, start: usize, makes: bool) -> Option<&[T]>;
}
