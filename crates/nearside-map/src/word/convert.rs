//! The types that fit a word.

use std::num::NonZero;

/// A type that converts to and from a `u64` without loss, such as an id, an offset or a counter.
///
/// Two values are the same key, or match in a compare-and-swap, if their words are equal. Every
/// word is allowed. A wrong conversion gives wrong answers, but is never unsafe.
///
/// ```
/// use nearside_map::{Word, WordMap};
///
/// #[derive(Clone, Copy, Debug, PartialEq)]
/// struct PageId {
///     file: u32,
///     page: u32,
/// }
///
/// impl Word for PageId {
///     fn to_word(self) -> u64 {
///         u64::from(self.file) << 32 | u64::from(self.page)
///     }
///
///     fn from_word(word: u64) -> Self {
///         Self { file: (word >> 32) as u32, page: word as u32 }
///     }
/// }
///
/// let frames = WordMap::<PageId, usize>::new();
/// frames.insert(PageId { file: 1, page: 9 }, 42);
/// assert_eq!(frames.iter().next(), Some((PageId { file: 1, page: 9 }, 42)));
/// ```
pub trait Word: Copy {
    /// The word for this value.
    fn to_word(self) -> u64;

    /// The value for a word that [`to_word`](Self::to_word) returned.
    fn from_word(word: u64) -> Self;
}

macro_rules! word {
    ($type:ty, $to_word:expr, $from_word:expr) => {
        impl Word for $type {
            #[inline(always)]
            fn to_word(self) -> u64 {
                ($to_word)(self)
            }

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                ($from_word)(word)
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        word!($type, |value| value as u64, |word| word as $type);
        word!(NonZero<$type>, |value: Self| value.get() as u64, |word| {
            Self::new(word as $type).expect("the word came from a non-zero integer")
        });
    )*};
}

integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
word!((), |()| 0, |_| ());
word!(bool, u64::from, |word| word != 0);
word!(char, u64::from, |word| Self::from_u32(word as u32)
    .expect("the word came from a char"));
word!(f32, |value: Self| u64::from(value.to_bits()), |word| {
    Self::from_bits(word as u32)
});
word!(f64, Self::to_bits, Self::from_bits);
word!(
    (u32, u32),
    |(high, low)| u64::from(high) << 32 | u64::from(low),
    |word: u64| { ((word >> 32) as u32, word as u32) }
);
