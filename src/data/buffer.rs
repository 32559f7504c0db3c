//! Arrays of plain data.

use super::{Bounds, Contents, Handle, Home, Keeper, Memory, Owner, ResourceRef, count};
use crate::{
    Error, ErrorKind, Result,
    access::{BufferAccess, Overwrite, Read, Write},
};
use hairspring_core::Rect;
use std::{fmt, marker::PhantomData, ptr::NonNull};

/// What a buffer can hold: any plain data, for which every bit pattern is a value.
///
/// For a `#[repr(C)]` struct of your own, add `bytemuck` with its feature `derive`, and derive
/// [`Pod`](bytemuck::Pod) and [`Zeroable`](bytemuck::Zeroable).
#[diagnostic::on_unimplemented(
    message = "a buffer cannot hold `{Self}`, which is not plain data",
    note = "for a `#[repr(C)]` struct, derive `Pod` and `Zeroable` from `bytemuck` (feature `derive`)",
    note = "`Queue::object` holds any value"
)]
pub trait Element: bytemuck::Pod + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: bytemuck::Pod + Send + Sync> Element for T {}

/// The shape of a buffer: a length, or an array of one to three.
pub trait Shape<const D: usize> {
    /// The length of each axis.
    fn lengths(self) -> [usize; D];
}

impl Shape<1> for usize {
    #[inline]
    fn lengths(self) -> [usize; 1] {
        [self]
    }
}

impl<const D: usize> Shape<D> for [usize; D] {
    #[inline]
    fn lengths(self) -> [usize; D] {
        self
    }
}

/// An array of `D` dimensions, stored row by row, that one queue's tasks read and write.
///
/// Make one with [`Queue::buffer`](crate::Queue::buffer). A clone is another handle to the same
/// elements. The last handle may be dropped at any time: the memory stays until the tasks submitted
/// before then are done.
pub struct Buffer<T, const D: usize = 1> {
    handle: Handle,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Element, const D: usize> Buffer<T, D> {
    #[inline]
    fn new(contents: Contents, shape: [usize; D], owner: Owner, home: Home) -> Self {
        const { assert!(1 <= D && D <= 3, "a buffer has one to three axes") };
        Self { handle: Handle::new::<T>(contents, &shape, owner, home), element: PhantomData }
    }

    /// A buffer of zeros, or a copy of `elements`.
    #[inline(always)]
    pub(crate) fn allocate(
        shape: [usize; D],
        elements: Option<&[T]>,
        owner: Owner,
        home: Home,
    ) -> Result<Self> {
        let contents = match elements {
            None => Contents::zeroed::<T>(&shape),
            Some(elements) => {
                check_length::<T>(&shape, elements.len())?;
                Contents::copied(&shape, elements)
            }
        }?;
        Ok(Self::new(contents, shape, owner, home))
    }

    /// A buffer whose elements are those of a vector, from `first` on.
    pub(crate) fn take_over(
        shape: [usize; D],
        (mut vector, first): (Vec<T>, usize),
        owner: Owner,
        home: Home,
    ) -> Self {
        let elements = NonNull::from(&mut vector[first..][..shape.iter().product()]);
        Self::new(Contents::over(elements, Memory::Vector(Keeper::of(vector))), shape, owner, home)
    }

    pub(crate) fn is_last_handle(&self) -> bool {
        self.handle.is_last()
    }

    /// The vector that it took over, cut to its elements.
    ///
    /// # Safety
    ///
    /// Nothing in flight uses the elements. This is the last handle, and is then only dropped.
    pub(crate) unsafe fn take_vector(&self) -> Vec<T> {
        let kept = self.resource().memory.take().and_then(|kept| kept.downcast::<Vec<T>>().ok());
        let mut vector = *kept.expect("it took a vector over");
        let offset = self.resource().elements::<T>().addr().get() - vector.as_ptr().addr();
        let first = offset / size_of::<T>().max(1);
        vector.truncate(first + self.len());
        vector.drain(..first);
        vector
    }

    /// # Safety
    ///
    /// `elements` stay valid for whatever `owner` may do to them, until they are given back.
    pub(crate) unsafe fn borrow(
        shape: [usize; D],
        (elements, copy): (NonNull<[T]>, Keeper),
        owner: Owner,
        home: Home,
    ) -> Result<Self> {
        check_length::<T>(&shape, elements.len())?;
        Ok(Self::new(Contents::over(elements, Memory::Borrowed(copy)), shape, owner, home))
    }

    #[inline]
    pub(crate) fn resource(&self) -> ResourceRef {
        self.handle.resource()
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Gives it the name that errors will use. Only the first name counts.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        self.handle.set_name(name.into());
        self
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; D] {
        self.resource().shape()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.resource().elements::<T>().len()
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Declares that a task reads it. The task is given a `&[T]`.
    #[inline]
    pub fn read(&self) -> BufferAccess<'_, T, D, Read> {
        BufferAccess::whole(self.resource())
    }

    /// Declares that a task reads and changes it. The task is given a `&mut [T]`.
    #[inline]
    pub fn write(&self) -> BufferAccess<'_, T, D, Write> {
        BufferAccess::whole(self.resource())
    }

    /// Declares that a task replaces every element, and has no use for the old ones. The task is
    /// given a `&mut [T]` with unspecified contents. It runs even if the last writer failed.
    #[inline]
    pub fn overwrite(&self) -> BufferAccess<'_, T, D, Overwrite> {
        BufferAccess::whole(self.resource())
    }

    /// A box of it, such as `2..`, `[0..4, 8..16]`, or `(y, ..)` for one row. Its [`Bounds`] are
    /// checked when it is submitted.
    #[inline]
    pub fn at(&self, bounds: impl Bounds<D>) -> Part<'_, T, D> {
        Part { resource: self.resource(), rect: bounds.within(self.shape()), buffer: PhantomData }
    }
}

pub(crate) fn check_length<T>(shape: &[usize], given: usize) -> Result {
    let count = count::<T>(shape)?;
    if count == given {
        return Ok(());
    }
    let message =
        format_args!("a buffer of shape {shape:?} holds {count} elements, but {given} were given");
    Err(Error::new(ErrorKind::ShapeMismatch, message))
}

impl<T, const D: usize> Clone for Buffer<T, D> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), ..*self }
    }
}

impl<T, const D: usize> fmt::Debug for Buffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", *self.handle.resource())
    }
}

/// A buffer that never changes, which every queue of its runtime can read: a model's weights.
///
/// Make one with [`Runtime::frozen`](crate::Runtime::frozen) or
/// [`Queue::freeze`](crate::Queue::freeze).
#[derive(Clone, Debug)]
pub struct Frozen<T, const D: usize = 1>(pub(crate) Buffer<T, D>);

impl<T: Element, const D: usize> Frozen<T, D> {
    /// Gives it the name that errors will use. Only the first name counts.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self(self.0.named(name))
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; D] {
        self.0.shape()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Declares that a task reads it. The task is given a `&[T]`.
    #[inline]
    pub fn read(&self) -> BufferAccess<'_, T, D, Read> {
        self.0.read()
    }

    /// A box of it, which can only be read.
    #[inline]
    pub fn at(&self, bounds: impl Bounds<D>) -> Part<'_, T, D> {
        self.0.at(bounds)
    }
}

/// A box of a buffer. Tasks whose boxes do not meet can run at the same time.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a, T, const D: usize = 1> {
    pub(crate) resource: ResourceRef,
    pub(crate) rect: Rect<D>,
    buffer: PhantomData<&'a Buffer<T, D>>,
}

impl<'a, T: Element, const D: usize> Part<'a, T, D> {
    /// As [`Buffer::read`], but the task is given a [`View`](crate::View).
    #[inline]
    pub fn read(self) -> BufferAccess<'a, T, D, Read, Rect<D>> {
        BufferAccess::new(self.resource, self.rect)
    }

    /// As [`Buffer::write`], but the task is given a [`ViewMut`](crate::ViewMut).
    #[inline]
    pub fn write(self) -> BufferAccess<'a, T, D, Write, Rect<D>> {
        BufferAccess::new(self.resource, self.rect)
    }

    /// As [`Buffer::overwrite`], but the task is given a [`ViewMut`](crate::ViewMut).
    #[inline]
    pub fn overwrite(self) -> BufferAccess<'a, T, D, Overwrite, Rect<D>> {
        BufferAccess::new(self.resource, self.rect)
    }
}

impl<'a, T: Element, const D: usize> From<&'a Buffer<T, D>> for Part<'a, T, D> {
    #[inline]
    fn from(buffer: &'a Buffer<T, D>) -> Self {
        buffer.at(Rect::of_shape(buffer.shape()))
    }
}

impl<'a, T: Element, const D: usize> From<&'a Frozen<T, D>> for Part<'a, T, D> {
    #[inline]
    fn from(frozen: &'a Frozen<T, D>) -> Self {
        Self::from(&frozen.0)
    }
}
