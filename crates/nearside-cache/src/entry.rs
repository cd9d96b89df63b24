//! One key with its answer, in one allocation.
//!
//! ```text
//! [tags] [weight] [refresh] [last use] [expires] | header | key | value
//! ```
//!
//! The words before the header exist only if the entry's [`Shape`] has them, so a cache pays for
//! no setting that it does not use. An entry's address is its header's. All that the table, the
//! policy and the budget need lies at or before it, so they work on untyped [`Node`]s.
//!
//! # Invariants
//! - LIVE: a `Node` is used only while its entry is allocated: by the owner of a [`Pending`], under
//!   the lock of a shard that lists it, under a hazard pointer, or by whoever is to retire it.
//!   The functions that free an entry are unsafe, and their callers answer for this.
//! - FILLED: the value is initialised exactly when the header does not say `ABSENT`.
//! - FROZEN: the key never changes, and the value, the tags and the flags only before publication.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr::NonNull;

use nearside_numa::raw::{self as heap, Home};
use nearside_rcu::Ref;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

/// Which of the two budgets an entry is charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Found = 0,
    Absent = 1,
}

impl Kind {
    pub(crate) const BOTH: [Self; 2] = [Self::Found, Self::Absent];
}

/// An optional word before the header, nearest first.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// The end of the time to live. Every entry that has one of the next two has it too.
    Expires = 1,
    LastUse = 2,
    /// When a refresh is due.
    Refresh = 4,
    /// Without it, the weight is 1.
    Weight = 8,
}

/// Two words, for a `Box<[u64]>`.
const TAGS: u8 = 16;
const ABSENT: u8 = 32;
/// A hit has to consult the clock.
const TIMED: u8 = 64;
/// Another node's copy of an entry, which no policy lists.
const COPY: u8 = 128;

/// The optional parts that an entry has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shape(u8);

impl Shape {
    pub(crate) const fn with(self, word: Word, is_wanted: bool) -> Self {
        Self(self.0 | if is_wanted { word as u8 } else { 0 })
    }

    pub(crate) const fn with_tags(self, are_wanted: bool) -> Self {
        Self(self.0 | if are_wanted { TAGS } else { 0 })
    }

    #[inline]
    pub(crate) const fn is_plain(self) -> bool {
        self.0 == 0
    }

    /// How many words the parts up to and including `part` take.
    #[inline]
    const fn words_through(self, part: u8) -> usize {
        /// The number of ones in each value of four bits.
        const ONES: u64 = 0x4332_3221_3221_2110;
        let parts = self.0 & (2 * part - 1);
        (ONES >> (4 * (parts & 15)) & 15) as usize + if parts & TAGS == 0 { 0 } else { 2 }
    }

    /// The allocation, and the header's offset in it.
    #[inline]
    fn layout<K, V>(self) -> (Layout, usize) {
        let body = Layout::new::<Body<K, V>>();
        let offset = (8 * self.words_through(TAGS)).next_multiple_of(body.align());
        let whole = Layout::from_size_align(offset + body.size(), body.align());
        (whole.expect("an entry fits in memory"), offset)
    }

    /// What an entry takes from the heap.
    pub(crate) fn bytes<K, V>(self) -> usize {
        heap::usable_size(self.layout::<K, V>().0)
    }
}

/// The atomics here order nothing, so the models leave them out.
#[repr(C, align(8))]
pub(crate) struct Header {
    /// The half of the hash that does not choose the shard.
    pub(crate) hash: u32,
    /// These three are the policy's, under the shard's lock.
    pub(crate) position: AtomicU32,
    pub(crate) stamp: AtomicU32,
    pub(crate) standing: AtomicU8,
    /// Whether a caller is reloading it.
    pub(crate) is_refreshing: AtomicBool,
    /// Hits set it, and the policy clears it.
    referenced: AtomicBool,
    flags: AtomicU8,
}

impl Header {
    #[inline]
    fn has(&self, flags: u8) -> bool {
        self.flags.load(Relaxed) & flags != 0
    }

    /// Whether it has a value and never expires.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        !self.has(ABSENT | TIMED)
    }

    /// Whether it has a value, no tags, and the weight 1, as all values of its cache then have.
    #[inline]
    pub(crate) fn is_unweighted_value(&self) -> bool {
        !self.has(ABSENT | TAGS | Word::Weight as u8)
    }

    #[inline]
    pub(crate) fn is_timed(&self) -> bool {
        self.has(TIMED)
    }

    #[inline]
    pub(crate) fn is_copy(&self) -> bool {
        self.has(COPY)
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        match self.has(ABSENT) {
            false => Kind::Found,
            true => Kind::Absent,
        }
    }

    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        Shape(self.flags.load(Relaxed) & (2 * TAGS - 1))
    }

    /// Records a hit. A warm entry is not written.
    #[inline]
    pub(crate) fn reference(&self) {
        if !self.referenced.load(Relaxed) {
            self.referenced.store(true, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_referenced(&self) -> bool {
        self.referenced.load(Relaxed)
    }

    /// Whether there has been a hit since the last call.
    #[inline]
    pub(crate) fn take_reference(&self) -> bool {
        let was_hit = self.referenced.load(Relaxed);
        if was_hit {
            self.referenced.store(false, Relaxed);
        }
        was_hit
    }
}

#[repr(C)]
struct Body<K, V> {
    header: Header,
    key: K,
    value: MaybeUninit<V>,
}

/// The address of an entry, whatever its types.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Node(NonNull<Header>);

// SAFETY: a cache is built only for keys and values that are `Send` and `Sync`.
unsafe impl Send for Node {}
// SAFETY: as above.
unsafe impl Sync for Node {}

impl Deref for Node {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: the entry is allocated (LIVE), and all that changes in a header is atomic.
        unsafe { self.0.as_ref() }
    }
}

impl Node {
    /// # Safety
    /// `header` is null or came from `as_ptr`, and the caller keeps LIVE.
    #[inline]
    pub(crate) unsafe fn from_ptr(header: *mut Header) -> Option<Self> {
        NonNull::new(header).map(Self)
    }

    #[inline]
    pub(crate) fn as_ptr(self) -> NonNull<Header> {
        self.0
    }

    /// The address of the part that `flag` stands for, if the entry has it.
    #[inline]
    fn part<T>(self, flag: u8) -> Option<NonNull<T>> {
        let shape = self.shape();
        // SAFETY: the allocation has room before the header for all the parts of its shape.
        (shape.0 & flag != 0)
            .then(|| unsafe { self.0.byte_sub(8 * shape.words_through(flag)).cast() })
    }

    #[inline]
    pub(crate) fn word(&self, word: Word) -> Option<&AtomicU64> {
        // SAFETY: `Pending::new` initialises every word, and the entry is allocated (LIVE).
        self.part(word as u8).map(|word| unsafe { word.as_ref() })
    }

    #[inline]
    pub(crate) fn read(self, word: Word) -> Option<u64> {
        self.word(word).map(|word| word.load(Relaxed))
    }

    #[inline]
    pub(crate) fn weight(self) -> u64 {
        self.read(Word::Weight).unwrap_or(1)
    }

    #[inline]
    pub(crate) fn tags(&self) -> &[u64] {
        // SAFETY: `Pending::new` initialises the box, and only its owner changes it (FROZEN).
        (self.part::<Box<[u64]>>(TAGS)).map_or(&[], |tags| unsafe { tags.as_ref() })
    }

    /// # Safety
    /// The entry has these types, and stays allocated for `'a`.
    #[inline]
    pub(crate) unsafe fn key<'a, K, V>(self) -> &'a K {
        // SAFETY: the caller's promise. It borrows the key alone, as a load may be writing the value.
        unsafe { &(*self.0.cast::<Body<K, V>>().as_ptr()).key }
    }

    /// # Safety
    /// As for `key`, and nobody is still to write the value.
    #[inline]
    pub(crate) unsafe fn value<'a, K, V>(self) -> Option<&'a V> {
        // SAFETY: the caller's promise, and the kind has just been checked.
        (self.kind() == Kind::Found).then(|| unsafe { self.value_unchecked::<K, V>() })
    }

    /// # Safety
    /// As for `value`, and the kind is `Found`.
    #[inline]
    pub(crate) unsafe fn value_unchecked<'a, K, V>(self) -> &'a V {
        // SAFETY: the caller's promise, and FILLED.
        unsafe {
            (*self.0.cast::<Body<K, V>>().as_ptr())
                .value
                .assume_init_ref()
        }
    }
}

/// Drops and frees an entry.
///
/// # Safety
/// `header` is the address of an entry with these types, which nobody uses any more.
pub(crate) unsafe fn destroy<K, V>(header: *mut ()) {
    // SAFETY: the caller's promise makes us the owner.
    drop(Pending::<K, V>(
        Node(unsafe { NonNull::new_unchecked(header.cast()) }),
        PhantomData,
    ));
}

/// Like `destroy`, for an entry of the plain shape. If it has nothing to drop, it is not even read.
///
/// # Safety
/// As for `destroy`, and the shape is plain.
pub(crate) unsafe fn destroy_plain<K, V>(header: *mut ()) {
    // SAFETY: the caller's promise. Such an entry is allocated as a `Body`.
    unsafe {
        match std::mem::needs_drop::<(K, V)>() {
            true => destroy::<K, V>(header),
            false => heap::free(
                NonNull::new_unchecked(header.cast()),
                Layout::new::<Body<K, V>>(),
            ),
        }
    }
}

/// An entry that is not in the cache, and that its owner may still fill in. It starts negative.
pub(crate) struct Pending<K, V>(Node, PhantomData<(K, V)>);

impl<K, V> Pending<K, V> {
    #[inline(always)]
    pub(crate) fn new(hash: u32, key: K, shape: Shape, home: Home) -> Self {
        let allocate =
            |layout| heap::alloc(layout, home).unwrap_or_else(|| handle_alloc_error(layout));
        let header = Header {
            hash,
            position: AtomicU32::new(0),
            stamp: AtomicU32::new(0),
            standing: AtomicU8::new(0),
            is_refreshing: AtomicBool::new(false),
            referenced: AtomicBool::new(false),
            flags: AtomicU8::new(shape.0 | ABSENT),
        };
        // SAFETY: the memory is fresh, and laid out for the body and the parts of the shape.
        unsafe {
            // In the commonest case, the heap's size class is known at compile time.
            let body: NonNull<Body<K, V>> = if shape.is_plain() {
                allocate(Layout::new::<Body<K, V>>()).cast()
            } else {
                let (layout, offset) = shape.layout::<K, V>();
                let memory = allocate(layout);
                for nth in 1..=shape.words_through(Word::Weight as u8) {
                    memory.add(offset - 8 * nth).cast().write(AtomicU64::new(0));
                }
                memory.add(offset).cast()
            };
            (&raw mut (*body.as_ptr()).header).write(header);
            (&raw mut (*body.as_ptr()).key).write(key);
            let node = Node(body.cast());
            if let Some(tags) = node.part(TAGS) {
                tags.write(Box::<[u64]>::default());
            }
            Self(node, PhantomData)
        }
    }

    #[inline]
    pub(crate) fn node(&self) -> Node {
        self.0
    }

    /// Gives the entry up. Whoever takes it sees to it that it is destroyed.
    #[inline]
    pub(crate) fn into_node(self) -> Node {
        ManuallyDrop::new(self).0
    }

    #[inline]
    pub(crate) fn key(&self) -> &K {
        // SAFETY: we own the entry, and made it with these types.
        unsafe { self.0.key::<K, V>() }
    }

    #[inline]
    pub(crate) fn value(&self) -> Option<&V> {
        // SAFETY: as above, and writing the value takes `&mut self`.
        unsafe { self.0.value::<K, V>() }
    }

    #[inline]
    fn set_flag(&mut self, flag: u8, is_set: bool) {
        let others = self.0.flags.load(Relaxed) & !flag;
        (self.0.flags).store(others | if is_set { flag } else { 0 }, Relaxed);
    }

    #[inline]
    fn value_ptr(&mut self) -> *mut V {
        // SAFETY: the field is inside the allocation.
        unsafe { (&raw mut (*self.0.0.cast::<Body<K, V>>().as_ptr()).value).cast() }
    }

    /// Drops the old answer, and takes this one.
    #[inline]
    pub(crate) fn set_answer(&mut self, answer: Option<V>) {
        if self.0.kind() == Kind::Found {
            self.set_flag(ABSENT, true);
            // SAFETY: it was initialised (FILLED), and is now marked as gone.
            unsafe { self.value_ptr().drop_in_place() };
        }
        if let Some(value) = answer {
            // SAFETY: others see at most the key of an entry that is not published.
            unsafe { self.value_ptr().write(value) };
            self.set_flag(ABSENT, false);
        }
    }

    #[inline]
    pub(crate) fn set_timed(&mut self, is_timed: bool) {
        self.set_flag(TIMED, is_timed);
    }

    /// Does nothing if the shape has no such word.
    #[inline]
    pub(crate) fn write(&mut self, word: Word, value: u64) {
        if let Some(word) = self.0.word(word) {
            word.store(value, Relaxed);
        }
    }

    pub(crate) fn set_tags(&mut self, tags: Box<[u64]>) {
        if let Some(mut place) = self.0.part::<Box<[u64]>>(TAGS) {
            // SAFETY: it is initialised, and others see at most the key of this entry.
            *unsafe { place.as_mut() } = tags;
        }
    }

    /// A copy of `original` for another node.
    pub(crate) fn copy_of(original: &Held<'_, K, V>, home: Home) -> Self
    where
        K: Clone,
        V: Clone,
    {
        let node = original.node();
        let shape = Shape(node.shape().0 & !TAGS);
        let mut copy = Self::new(node.hash, original.key().clone(), shape, home);
        copy.set_answer(original.value().cloned());
        for word in [Word::Expires, Word::LastUse, Word::Refresh, Word::Weight] {
            copy.write(word, node.read(word).unwrap_or(0));
        }
        copy.set_timed(node.is_timed());
        copy.set_flag(COPY, true);
        copy
    }
}

/// An entry's memory and its tags. They are freed even if the key's or the value's destructor panics.
struct Allocation<K, V>(Node, PhantomData<(K, V)>);

impl<K, V> Drop for Allocation<K, V> {
    #[inline]
    fn drop(&mut self) {
        let (node, shape) = (self.0, self.0.shape());
        // SAFETY: this is the entry's last use, and the layout is the one that `Pending::new` chose.
        unsafe {
            if shape.is_plain() {
                return heap::free(node.0.cast(), Layout::new::<Body<K, V>>());
            }
            if let Some(tags) = node.part::<Box<[u64]>>(TAGS) {
                tags.drop_in_place();
            }
            let (layout, offset) = shape.layout::<K, V>();
            heap::free(node.0.byte_sub(offset).cast(), layout);
        }
    }
}

impl<K, V> Drop for Pending<K, V> {
    #[inline]
    fn drop(&mut self) {
        /// The same as a `Body` that has its value.
        #[repr(C)]
        struct Filled<K, V>(Header, K, V);

        let _memory = Allocation::<K, V>(self.0, PhantomData);
        let body = self.0.0.cast::<Body<K, V>>().as_ptr();
        // SAFETY: we own the entry, whose kind says whether it has a value (FILLED).
        unsafe {
            match self.0.kind() {
                Kind::Found => body.cast::<Filled<K, V>>().drop_in_place(),
                Kind::Absent => body.drop_in_place(),
            }
        }
    }
}

/// An entry that a hazard pointer keeps allocated.
pub(crate) struct Held<'a, K, V> {
    /// Unlike the `Ref`, it may reach beyond the header.
    node: Node,
    hazard: Ref<'a, Header>,
    types: PhantomData<&'a (K, V)>,
}

impl<'a, K, V> Held<'a, K, V> {
    /// # Safety
    /// `hazard` holds `node`, which has these types. Its value is not asked for until it is written.
    #[inline]
    pub(crate) unsafe fn new(node: Node, hazard: Ref<'a, Header>) -> Self {
        let types = PhantomData;
        Self {
            node,
            hazard,
            types,
        }
    }

    /// # Safety
    /// It is cast back to the entry's types before it is read, and dropped only while its cache is
    /// borrowed.
    pub(crate) unsafe fn cast<'b, L, W>(self) -> Held<'b, L, W> {
        // SAFETY: only the lifetime changes, for which the caller answers.
        unsafe {
            Held::new(
                self.node,
                std::mem::transmute::<Ref<'a, Header>, Ref<'b, Header>>(self.hazard),
            )
        }
    }

    #[inline]
    pub(crate) fn node(&self) -> Node {
        self.node
    }

    #[inline]
    pub(crate) fn key(&self) -> &K {
        // SAFETY: the promises of `new`.
        unsafe { self.node.key::<K, V>() }
    }

    #[inline]
    pub(crate) fn value(&self) -> Option<&V> {
        // SAFETY: the promises of `new`.
        unsafe { self.node.value::<K, V>() }
    }

    /// The value, unless the entry is negative.
    #[inline]
    pub(crate) fn into_value(self) -> Option<Ref<'a, V>> {
        // SAFETY: the promises of `new`. The hazard goes on holding the entry.
        let value = unsafe { self.node.value::<K, V>() }?;
        let value = NonNull::from(value);
        // SAFETY: as above.
        Some(Ref::map(self.hazard, |_| unsafe { value.as_ref() }))
    }
}

impl<K, V> Clone for Held<'_, K, V> {
    fn clone(&self) -> Self {
        // SAFETY: the clone of the hazard holds the same entry.
        unsafe { Self::new(self.node, self.hazard.clone()) }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_entry_adds_two_words_and_one_for_each_setting() {
        let plain = Shape::default();
        assert_eq!(plain.bytes::<u64, u64>(), 32);
        assert_eq!(plain.with(Word::Expires, true).bytes::<u64, u64>(), 40);
    }

    #[test]
    fn the_parts_of_every_shape_are_apart() {
        const WORDS: [Word; 4] = [Word::Expires, Word::LastUse, Word::Refresh, Word::Weight];
        for shape in (0..2 * TAGS).map(Shape) {
            let mut entry = Pending::new(7, 1_u128, shape, Home::current());
            entry.set_answer(Some(String::from("row")));
            entry.set_tags([5, 6].into());
            for word in WORDS {
                entry.write(word, !(word as u64));
            }
            let node = entry.node();
            for word in WORDS {
                assert_eq!(
                    node.read(word),
                    (shape.0 & word as u8 != 0).then_some(!(word as u64))
                );
            }
            assert_eq!(node.tags() == [5, 6], shape.0 & TAGS != 0);
            assert_eq!((node.hash, *entry.key()), (7, 1));
            assert_eq!(entry.value().unwrap(), "row");
        }
    }
}
