//! Declarations of what a task reads and writes.
//!
//! These types come from methods such as [`Buffer::read`](crate::Buffer::read), and are rarely
//! named. A task takes one, or a tuple or array of them, and is given their data in the same form.
//!
//! | Declared | A task is given | A kernel's chunk is given |
//! | --- | --- | --- |
//! | `buffer.read()` | `&[T]` | a [`View`] of the chunk's own indices |
//! | `buffer.write()`, `.overwrite()` | `&mut [T]` | a [`ViewMut`] of the same |
//! | `buffer.at(..).read()`, `.write()`, `.overwrite()` | a [`View`] or [`ViewMut`] of that box | the same |
//! | `object.read()`, `.write()`, `.overwrite()` | `&T` or `&mut T` | the same |

use crate::{
    Element, View, ViewMut,
    data::{Resource, ResourceRef, Use, Uses},
};
use hairspring_core::{Mode, Rect};
use std::{marker::PhantomData, ptr::NonNull};

/// The task looks at the data.
#[derive(Clone, Copy, Debug)]
pub enum Read {}

/// The task looks at the data and changes any of it.
#[derive(Clone, Copy, Debug)]
pub enum Write {}

/// The task replaces all the data.
#[derive(Clone, Copy, Debug)]
pub enum Overwrite {}

/// All of a buffer for a task; for a kernel's chunk, the indices of the chunk.
#[derive(Clone, Copy, Debug)]
pub struct Whole;

pub(crate) mod sealed {
    use super::*;

    /// [`Read`], [`Write`] or [`Overwrite`].
    pub trait Intent: Copy + Send + Sync + 'static {
        const MODE: Mode;
        type Ref<'t, T: ?Sized + 'static>;
        type View<'t, T: 'static, const D: usize>;

        /// # Safety
        ///
        /// The caller has this mode's right to the value for `'t`.
        unsafe fn borrow<'t, T: ?Sized + 'static>(value: NonNull<T>) -> Self::Ref<'t, T>;

        /// # Safety
        ///
        /// As for the view's own `new`.
        unsafe fn view<'t, T: 'static, const D: usize>(
            resource: &Resource,
            rect: Rect<D>,
        ) -> Self::View<'t, T, D>;
    }

    /// A task's accesses with no lifetime, as they are kept while it is in flight.
    #[diagnostic::on_unimplemented(
        message = "a task has no chunks, so it cannot have a range mapper or a reduction",
        note = "use `Queue::kernel`, or declare a fixed box with `.at(..)`"
    )]
    pub trait Stored: Uses + 'static {
        type Data<'t>;

        /// # Safety
        ///
        /// The uses have been checked, and for `'t` it is this task's turn at them.
        unsafe fn data<'t>(&self) -> Self::Data<'t>;
    }

    #[diagnostic::on_unimplemented(
        message = "`{Self}` does not say what a task reads and writes",
        note = "give `x.read()`, `x.write()` or `x.overwrite()`, or a tuple or array of those",
        note = "range mappers and reductions are only for `Queue::kernel`"
    )]
    pub trait Store {
        type Stored: Stored;

        fn store(self) -> Self::Stored;
    }

    /// A region of a buffer of `T`.
    #[derive(Clone, Copy, Debug)]
    pub struct OfBuffer<T, const D: usize, M, R> {
        pub(crate) resource: ResourceRef,
        pub(crate) region: R,
        pub(crate) types: PhantomData<fn(T) -> (T, M)>,
    }

    #[derive(Debug)]
    pub struct OfObject<T, M> {
        pub(crate) resource: ResourceRef,
        pub(crate) types: PhantomData<fn(T) -> (T, M)>,
    }
}
use sealed::{Intent, OfBuffer, OfObject, Store, Stored};

macro_rules! intent {
    ($name:ident, $view:ident, $as_ref:ident $(, $mut:tt)?) => {
        impl Intent for $name {
            const MODE: Mode = Mode::$name;
            type Ref<'t, T: ?Sized + 'static> = &'t $($mut)? T;
            type View<'t, T: 'static, const D: usize> = $view<'t, T, D>;

            #[inline]
            unsafe fn borrow<'t, T: ?Sized + 'static>($($mut)? value: NonNull<T>) -> Self::Ref<'t, T> {
                // SAFETY: the caller's promise.
                unsafe { value.$as_ref() }
            }

            #[inline]
            unsafe fn view<'t, T: 'static, const D: usize>(resource: &Resource, rect: Rect<D>) -> Self::View<'t, T, D> {
                // SAFETY: the caller's promise.
                unsafe { $view::new(resource, rect) }
            }
        }
    };
}
intent!(Read, View, as_ref);
intent!(Write, ViewMut, as_mut, mut);
intent!(Overwrite, ViewMut, as_mut, mut);

/// What a task may declare: one access, or a tuple or array of them, or `()`.
pub trait Accesses: Store {}

impl<A: Store> Accesses for A {}

/// What a task that declares `A` is given.
pub type Data<'t, A> = <<A as Store>::Stored as Stored>::Data<'t>;

/// An access in mode `M` to region `R` of a buffer.
#[derive(Clone, Copy, Debug)]
#[must_use = "an access does nothing until it is given to a task"]
pub struct BufferAccess<'a, T, const D: usize, M, R = Whole>(
    pub(crate) OfBuffer<T, D, M, R>,
    PhantomData<&'a ()>,
);

impl<T, const D: usize, M, R> BufferAccess<'_, T, D, M, R> {
    /// The caller borrows a handle to `resource`, a buffer of `T` in `D` dimensions.
    #[inline]
    pub(crate) fn new(resource: ResourceRef, region: R) -> Self {
        Self(OfBuffer { resource, region, types: PhantomData }, PhantomData)
    }
}

impl<T, const D: usize, M> BufferAccess<'_, T, D, M> {
    #[inline]
    pub(crate) fn whole(resource: ResourceRef) -> Self {
        Self::new(resource, Whole)
    }
}

impl<T, const D: usize, M, R> Store for BufferAccess<'_, T, D, M, R>
where
    OfBuffer<T, D, M, R>: Stored,
{
    type Stored = OfBuffer<T, D, M, R>;

    #[inline]
    fn store(self) -> Self::Stored {
        self.0
    }
}

impl<T: Element, const D: usize, M: Intent> Uses for OfBuffer<T, D, M, Whole> {
    #[inline(always)]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        visit(Use { resource: self.resource, rect: self.resource.rect(), mode: M::MODE });
    }
}

impl<T: Element, const D: usize, M: Intent> Stored for OfBuffer<T, D, M, Whole> {
    type Data<'t> = M::Ref<'t, [T]>;

    #[inline]
    unsafe fn data<'t>(&self) -> Self::Data<'t> {
        // SAFETY: it is the task's turn at the whole buffer.
        unsafe { M::borrow(self.resource.elements::<T>()) }
    }
}

impl<T: Element, const D: usize, M: Intent> Uses for OfBuffer<T, D, M, Rect<D>> {
    #[inline(always)]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        visit(Use { resource: self.resource, rect: self.region.to_3d(), mode: M::MODE });
    }
}

impl<T: Element, const D: usize, M: Intent> Stored for OfBuffer<T, D, M, Rect<D>> {
    type Data<'t> = M::View<'t, T, D>;

    #[inline]
    unsafe fn data<'t>(&self) -> Self::Data<'t> {
        // SAFETY: the box was checked, and it is the task's turn at it.
        unsafe { M::view(&self.resource, self.region) }
    }
}

/// An access in mode `M` to an object.
#[derive(Debug)]
#[must_use = "an access does nothing until it is given to a task"]
pub struct ObjectAccess<'a, T, M>(pub(crate) OfObject<T, M>, PhantomData<&'a ()>);

impl<T, M> ObjectAccess<'_, T, M> {
    /// The caller borrows a handle to `resource`, an object that holds a `T`.
    #[inline]
    pub(crate) fn new(resource: ResourceRef) -> Self {
        Self(OfObject { resource, types: PhantomData }, PhantomData)
    }
}

impl<T, M> Clone for OfObject<T, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, M> Copy for OfObject<T, M> {}

impl<T: 'static, M: Intent> Store for ObjectAccess<'_, T, M> {
    type Stored = OfObject<T, M>;

    #[inline]
    fn store(self) -> Self::Stored {
        self.0
    }
}

impl<T, M: Intent> Uses for OfObject<T, M> {
    #[inline(always)]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        visit(Use { resource: self.resource, rect: Rect::of_shape([1; 3]), mode: M::MODE });
    }
}

impl<T: 'static, M: Intent> Stored for OfObject<T, M> {
    type Data<'t> = M::Ref<'t, T>;

    #[inline]
    unsafe fn data<'t>(&self) -> Self::Data<'t> {
        // SAFETY: it is the task's turn at the value.
        unsafe { M::borrow(self.resource.elements::<T>().cast::<T>()) }
    }
}

impl<A: Store, const N: usize> Store for [A; N] {
    type Stored = [A::Stored; N];

    #[inline]
    fn store(self) -> Self::Stored {
        self.map(A::store)
    }
}

impl<A: Uses, const N: usize> Uses for [A; N] {
    #[inline(always)]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        for access in self {
            access.each(visit);
        }
    }
}

impl<A: Stored, const N: usize> Stored for [A; N] {
    type Data<'t> = [A::Data<'t>; N];

    #[inline]
    unsafe fn data<'t>(&self) -> Self::Data<'t> {
        // SAFETY: the caller's promise covers each.
        self.each_ref().map(|access| unsafe { access.data() })
    }
}

/// Calls a macro with the type names and indices of every tuple of up to twelve.
macro_rules! for_tuples {
    ($implement:ident) => {
        for_tuples!($implement [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    ($implement:ident [$($done:tt)*]) => {
        $implement!($($done)*);
    };
    ($implement:ident [$($done:tt)*] $name:ident $index:tt $($rest:tt)*) => {
        $implement!($($done)*);
        for_tuples!($implement [$($done)* $name $index] $($rest)*);
    };
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($name:ident $index:tt)*) => {
        #[allow(clippy::unused_unit, reason = "the empty tuple")]
        impl<$($name: Store),*> Store for ($($name,)*) {
            type Stored = ($($name::Stored,)*);

            #[inline]
            fn store(self) -> Self::Stored {
                ($(self.$index.store(),)*)
            }
        }

        #[allow(unused, reason = "the empty tuple")]
        impl<$($name: Uses),*> Uses for ($($name,)*) {
            #[inline(always)]
            fn each(&self, visit: &mut impl FnMut(Use)) {
                $(self.$index.each(visit);)*
            }
        }

        #[allow(clippy::unused_unit, reason = "the empty tuple")]
        impl<$($name: Stored),*> Stored for ($($name,)*) {
            type Data<'t> = ($($name::Data<'t>,)*);

            #[inline]
            unsafe fn data<'t>(&self) -> Self::Data<'t> {
                // SAFETY: the caller's promise covers each.
                ($(unsafe { self.$index.data() },)*)
            }
        }
    };
}
for_tuples!(tuple);
