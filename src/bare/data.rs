//! Buffers and objects: statics whose contents only tasks can reach.

use super::{
    access::{Exchange, Overwrite, Read, Write, sealed::Place},
    ledger::Tag,
};
use core::{
    cell::UnsafeCell,
    fmt,
    ops::Range,
    ptr::{self, NonNull},
};

/// What a [`Buffer`] can hold: plain data, for which any bits will do.
pub trait Element: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// Writes the three ways to declare a place.
macro_rules! declarations {
    ($place:ty, $this:ident: $receiver:ty $(, $sync:ty)?) => {
        /// Declares that a task looks at it.
        #[inline(always)]
        pub const fn read($this: $receiver) -> Read<$place> $(where $sync: Sync)? {
            Read($this)
        }

        /// Declares that a task looks at it and changes it.
        #[inline(always)]
        pub const fn write($this: $receiver) -> Write<$place> {
            Write($this)
        }

        /// Declares that a task replaces all of it, which also ends the effect of a failure.
        #[inline(always)]
        pub const fn overwrite($this: $receiver) -> Overwrite<$place> {
            Overwrite($this)
        }
    };
}

/// `N` elements, which tasks are given as a slice. It belongs to the first queue that uses it.
// With the tag first, the compiler can tell one static's from another's, and check aliasing itself.
#[repr(C)]
pub struct Buffer<T, const N: usize> {
    tag: Tag,
    /// The block in use, or null until the first exchange. Tasks that name any element read it, and
    /// an exchange, which conflicts with them all, writes it.
    block: UnsafeCell<*mut [T; N]>,
    first_block: UnsafeCell<[T; N]>,
}

// SAFETY: only tasks reach the cells, in the order that their one queue gives them.
unsafe impl<T: Element, const N: usize> Sync for Buffer<T, N> {}

impl<T: Element, const N: usize> Buffer<T, N> {
    /// A buffer of zeros, which takes no flash.
    pub const fn new() -> Self {
        Self::from_array([bytemuck::zeroed(); N])
    }

    /// A buffer that starts with these elements.
    pub const fn from_array(elements: [T; N]) -> Self {
        const { assert!(N > 0, "a buffer needs an element") };
        Self {
            tag: Tag::new(),
            block: UnsafeCell::new(ptr::null_mut()),
            first_block: UnsafeCell::new(elements),
        }
    }

    declarations!(&'static Self, self: &'static Self);

    /// A range of its elements. The range is checked when it is given to a queue.
    #[inline(always)]
    pub const fn at(&'static self, range: Range<usize>) -> Part<T, N> {
        Part { buffer: self, start: range.start, end: range.end }
    }

    /// Declares that a task may swap the buffer's memory for another block, with no copy. The
    /// buffer adopts the one and gives back the other, so a DMA engine can fill the two in turn.
    ///
    /// ```
    /// # use hairspring::bare::{Buffer, Park, Pool, Window};
    /// # struct Board;
    /// # impl Park for Board { fn park(&self, _: usize) {} fn unpark(&self, _: usize) {} }
    /// # static POOL: Pool<Board, 1, 2> = Pool::new(Board);
    /// # static WINDOW: Window<2, 64> = Window::new();
    /// # let mut q = WINDOW.queue(&POOL, 0).unwrap();
    /// # let filled: &'static mut [u8; 4] = Box::leak(Box::new([1, 2, 3, 4]));
    /// static FRAME: Buffer<u8, 4> = Buffer::new();
    ///
    /// let spare = q.call(FRAME.exchange(), |block| core::mem::replace(block, filled))?;
    /// q.task(FRAME.write(), |frame| frame.reverse())?;
    /// let filled = q.call(FRAME.exchange(), |block| core::mem::replace(block, spare))?;
    /// assert_eq!(*filled, [4, 3, 2, 1]);
    /// # Ok::<(), hairspring::bare::Error>(())
    /// ```
    #[inline(always)]
    pub const fn exchange(&'static self) -> Exchange<T, N> {
        Exchange(self)
    }

    /// # Safety
    ///
    /// It is the caller's turn at some element.
    #[inline(always)]
    unsafe fn block(&self) -> NonNull<[T; N]> {
        // SAFETY: so no exchange is running.
        NonNull::new(unsafe { *self.block.get() })
            .unwrap_or(NonNull::from(&self.first_block).cast())
    }

    /// Where the pointer to the block in use is. It is as good as a `&'static mut`.
    ///
    /// # Safety
    ///
    /// It is the caller's turn to write every element.
    #[inline]
    pub(super) unsafe fn block_slot(&'static self) -> NonNull<*mut [T; N]> {
        // SAFETY: nothing else uses the pointer or its block. Once the first block has been named
        // here, it is reached only through this pointer, or by whoever takes that away.
        unsafe { *self.block.get() = self.block().as_ptr() };
        NonNull::from(&self.block).cast()
    }
}

impl<T: Element, const N: usize> Place for &'static Buffer<T, N> {
    type Target = [T];
    const LEN: usize = N;

    #[inline(always)]
    fn locate(self) -> (&'static Tag, Range<usize>) {
        (&self.tag, 0..N)
    }

    #[inline(always)]
    unsafe fn address(self) -> NonNull<[T]> {
        // SAFETY: the caller's promise, and a buffer is not empty.
        unsafe { self.block() }
    }
}

/// A range of a [`Buffer`]. Tasks on ranges that do not overlap are independent.
#[derive(Clone, Copy, Debug)]
pub struct Part<T: Element, const N: usize> {
    buffer: &'static Buffer<T, N>,
    start: usize,
    end: usize,
}

impl<T: Element, const N: usize> Part<T, N> {
    declarations!(Self, self: Self);
}

impl<T: Element, const N: usize> From<&'static Buffer<T, N>> for Part<T, N> {
    fn from(buffer: &'static Buffer<T, N>) -> Self {
        buffer.at(0..N)
    }
}

impl<T: Element, const N: usize> Place for Part<T, N> {
    type Target = [T];
    const LEN: usize = N;

    #[inline(always)]
    fn locate(self) -> (&'static Tag, Range<usize>) {
        (&self.buffer.tag, self.start..self.end)
    }

    #[inline(always)]
    unsafe fn address(self) -> NonNull<[T]> {
        // An empty range conflicts with nothing, so an exchange may be running.
        let first = if self.start == self.end {
            NonNull::dangling()
        } else {
            // SAFETY: the caller's promise, which includes the bounds.
            unsafe { self.buffer.block().cast::<T>().add(self.start) }
        };
        NonNull::slice_from_raw_parts(first, self.end - self.start)
    }
}

/// Any value that tasks read or write: a filter, a driver. It belongs to the first queue that uses it.
///
/// Tasks that read it may run at once, so reading needs a `T` that is `Sync`:
///
/// ```compile_fail,E0277
/// static COUNT: hairspring::bare::Object<core::cell::Cell<u8>> =
///     hairspring::bare::Object::new(core::cell::Cell::new(0));
/// COUNT.read();
/// ```
#[repr(C)]
pub struct Object<T> {
    tag: Tag,
    value: UnsafeCell<T>,
}

// SAFETY: as for a buffer, and `read` demands `Sync` before it shares the value.
unsafe impl<T: Send> Sync for Object<T> {}

impl<T: Send> Object<T> {
    /// An object that starts with this value.
    pub const fn new(value: T) -> Self {
        Self { tag: Tag::new(), value: UnsafeCell::new(value) }
    }

    declarations!(&'static Self, self: &'static Self, T);
}

impl<T: Send> Place for &'static Object<T> {
    type Target = T;
    const LEN: usize = 1;

    #[inline(always)]
    fn locate(self) -> (&'static Tag, Range<usize>) {
        (&self.tag, 0..1)
    }

    #[inline(always)]
    unsafe fn address(self) -> NonNull<T> {
        NonNull::from(&self.value).cast()
    }
}

impl<T: Element, const N: usize> Default for Buffer<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for Buffer<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer<{}, {N}>", core::any::type_name::<T>())
    }
}

impl<T> fmt::Debug for Object<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object<{}>", core::any::type_name::<T>())
    }
}
