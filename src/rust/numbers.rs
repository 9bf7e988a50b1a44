//! The numbers that spans and counters take.

use ringtrace_trace::{CounterId, Event};

/// What a span can carry.
#[diagnostic::on_unimplemented(message = "a span's value must be an integer of up to 64 bits, not `{Self}`")]
pub trait Integer {
    /// The same bits, so a `u64` above `i64::MAX` turns negative.
    fn to_i64(self) -> i64;
}

/// What a counter can hold.
#[diagnostic::on_unimplemented(
    message = "a counter's value must be an integer of up to 64 bits or a float, not `{Self}`"
)]
pub trait Quantity {
    /// The event that sets `counter` to this.
    fn event(self, counter: CounterId) -> Event<'static>;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            #[inline]
            fn to_i64(self) -> i64 {
                self as i64
            }
        }

        impl Quantity for $type {
            #[inline]
            fn event(self, counter: CounterId) -> Event<'static> {
                Event::Counter { counter, value: self.to_i64() }
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

impl<T: Integer + Copy> Integer for &T {
    #[inline]
    fn to_i64(self) -> i64 {
        (*self).to_i64()
    }
}

impl Quantity for f64 {
    #[inline]
    fn event(self, counter: CounterId) -> Event<'static> {
        Event::CounterFloat { counter, value: self }
    }
}

impl Quantity for f32 {
    #[inline]
    fn event(self, counter: CounterId) -> Event<'static> {
        f64::from(self).event(counter)
    }
}

impl<T: Quantity + Copy> Quantity for &T {
    #[inline]
    fn event(self, counter: CounterId) -> Event<'static> {
        (*self).event(counter)
    }
}
