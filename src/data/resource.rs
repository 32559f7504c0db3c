//! The memory behind a buffer or an object, and all that the runtime knows about it.

use super::{
    Contents, Memory, Owner,
    handle::{Home, Tenure},
    marks::MarkCell,
    memory::{PAGE, PAGED_BYTES},
    owner::unique,
    readers::ReaderCell,
};
use crate::{Result, backends::HOST, ops::Layouts, plan::Abroad};
use hairspring_core::{
    Rect,
    backend::{Binding, Block, Element},
};
use std::{
    fmt,
    hash::Hash,
    mem::ManuallyDrop,
    ops::Deref,
    ptr::NonNull,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

/// The fields that every task reads lie between others that seldom change, and so share no cache
/// line with a neighbour on the heap. Aligning the whole would make it twice as dear to allocate.
#[repr(C)]
pub struct Resource {
    type_name: &'static str,
    element: Element,
    element_size: usize,
    id: u64,
    bytes: NonNull<[u8]>,
    /// With axes of length one in front of its own `dimensions`.
    shape: [usize; 3],
    /// Relaxed throughout: it changes only on the queue's own thread, while no task writes here,
    /// and whoever is then handed the buffer has synchronised with that thread.
    owner: AtomicU64,
    pub(crate) marks: MarkCell,
    /// Zero for an object.
    dimensions: u8,
    /// That of its [`Home`].
    serial: u32,
    /// For frozen data, the windows that have been given it.
    pub(crate) readers: ReaderCell,
    pub(crate) memory: Memory,
    /// Copies of frozen elements in the layouts that backends prefer.
    pub(crate) layouts: Layouts,
    pub(crate) abroad: Abroad,
    pub(super) name: OnceLock<Box<str>>,
    pub(super) tenure: Tenure,
}

// SAFETY: elements are `Send + Sync`; an object's value is `Send`, and is shared only if it is
// `Sync`. The window keeps writers apart, and only the last handle touches the home.
unsafe impl Send for Resource {}
// SAFETY: as for `Send`.
unsafe impl Sync for Resource {}

impl Resource {
    #[inline(always)]
    pub(super) fn new<T: 'static>(
        contents: Contents,
        shape: &[usize],
        owner: Owner,
        home: Option<Home>,
    ) -> Arc<Self> {
        let (Contents { bytes, memory, element }, mut lifted) = (contents, [1; 3]);
        lifted[3 - shape.len()..].copy_from_slice(shape);
        Arc::new(Self {
            type_name: std::any::type_name::<T>(),
            element,
            id: unique(),
            element_size: size_of::<T>(),
            bytes,
            shape: lifted,
            owner: AtomicU64::new(owner.0),
            marks: MarkCell::default(),
            dimensions: shape.len() as u8,
            serial: if let Some(Home::Queue { serial, .. }) = home { serial } else { 0 },
            readers: ReaderCell::default(),
            memory,
            layouts: Layouts::default(),
            abroad: Abroad::default(),
            name: OnceLock::new(),
            tenure: Tenure::new(home),
        })
    }

    /// A row of numbers that no task can name.
    pub(crate) fn temporary(element: Element, len: usize) -> Result<Arc<Self>> {
        fn row<T: 'static>(element: Element, shape: &[usize]) -> Result<Arc<Resource>> {
            let contents = Contents { element, ..Contents::zeroed::<T>(shape)? };
            Ok(Resource::new::<T>(contents, shape, Owner::NOBODY, None))
        }
        if element.bytes() == 4 { row::<u32>(element, &[len]) } else { row::<u64>(element, &[len]) }
    }

    /// A number that no other resource has had.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// What tells it from its like in the same way on every rank.
    pub(crate) fn identity(&self) -> impl Hash {
        (self.name.get(), self.serial)
    }

    #[inline]
    pub(crate) fn owner(&self) -> Owner {
        Owner(self.owner.load(Ordering::Relaxed))
    }

    pub(crate) fn set_owner(&self, owner: Owner) {
        self.owner.store(owner.0, Ordering::Relaxed);
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.memory, Memory::Borrowed(_))
    }

    /// Ends a borrow, once its tasks have finished.
    pub(crate) fn give_back(&self) {
        self.set_owner(Owner::NOBODY);
        drop(self.memory.take());
    }

    #[inline]
    pub(crate) fn is_frozen(&self) -> bool {
        self.owner().is_runtime()
    }

    /// Whether some of its newest elements may be on a device only.
    #[inline]
    pub(crate) fn may_be_abroad(&self) -> bool {
        self.abroad.is_tracked() && !self.is_frozen()
    }

    /// Zero for an object.
    #[inline]
    pub(crate) fn axes(&self) -> u8 {
        self.dimensions
    }

    #[inline]
    pub(crate) fn element(&self) -> Element {
        self.element
    }

    /// The bytes of all of its elements.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn bytes_in(&self, rect: &Rect) -> usize {
        rect.len() * self.element_size
    }

    /// Its memory, if that is whole pages of its own.
    pub(crate) fn pages(&self) -> Option<NonNull<[u8]>> {
        let is_paged = matches!(self.memory, Memory::Allocated) && self.size() >= PAGED_BYTES;
        is_paged.then(|| {
            NonNull::slice_from_raw_parts(self.bytes.cast(), self.size().next_multiple_of(PAGE))
        })
    }

    /// All of its elements.
    #[inline]
    pub(crate) fn rect(&self) -> Rect {
        Rect::of_shape(self.shape)
    }

    #[inline]
    pub(crate) fn shape<const D: usize>(&self) -> [usize; D] {
        Rect::<D>::from_3d(&self.rect()).end
    }

    /// All of its elements, if they are `T`s.
    #[inline]
    pub(crate) fn elements<T>(&self) -> NonNull<[T]> {
        let len = self.bytes.len().checked_div(size_of::<T>()).unwrap_or_else(|| self.rect().len());
        NonNull::slice_from_raw_parts(self.bytes.cast(), len)
    }

    /// Where a backend on the host finds a box.
    #[inline]
    pub(crate) fn binding(&self, rect: Rect) -> Binding {
        Binding {
            block: Block::Host(self.bytes),
            origin: [0; 3],
            strides: Binding::dense_strides(self.shape, self.element_size),
            rect,
        }
    }

    /// A box in the resource's own dimensions, and whose it is.
    pub(crate) fn describe(&self, rect: Rect) -> impl fmt::Display {
        fmt::from_fn(move |f| match usize::from(self.dimensions) {
            0 => write!(f, "{self}"),
            dimensions => {
                f.debug_list()
                    .entries((3 - dimensions..3).map(|axis| rect.range(axis)))
                    .finish()?;
                write!(f, " of {self}")
            }
        })
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dimensions = usize::from(self.dimensions);
        f.write_str(if dimensions == 0 { "object" } else { "buffer" })?;
        match self.name.get() {
            Some(name) => write!(f, " `{name}`")?,
            None => write!(f, " #{}", self.id)?,
        }
        match dimensions {
            0 => write!(f, " ({})", self.type_name),
            _ => write!(f, " ({:?} {})", &self.shape[3 - dimensions..], self.type_name),
        }
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        match self.memory {
            Memory::Allocated => {
                // Devices may have pinned the bytes.
                self.abroad = Abroad::default();
                // SAFETY: the block is the host backend's, which finds its length by itself, and a
                // resource outlives its tasks.
                unsafe { HOST.free(Block::Host(self.bytes)) };
            }
            // SAFETY: `Contents::value` leaked this box.
            Memory::Value(value) => drop(unsafe { Box::from_raw(value.as_ptr()) }),
            Memory::Vector(_) | Memory::Borrowed(_) => {}
        }
    }
}

/// A resource, named by a task. Tasks hold no count: a resource whose last handle goes is kept
/// until the tasks submitted before then have finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResourceRef(NonNull<Resource>);

// SAFETY: it is a shared reference to a `Sync` value.
unsafe impl Send for ResourceRef {}
// SAFETY: as for `Send`.
unsafe impl Sync for ResourceRef {}

impl ResourceRef {
    /// # Safety
    ///
    /// The result is followed only while a count is held, or by a task or an instruction that was
    /// submitted while one was, if that count is then buried.
    #[inline]
    pub(crate) unsafe fn new(resource: &Arc<Resource>) -> Self {
        // SAFETY: an `Arc` is never null. Unlike a reference, its own pointer reaches its counts too.
        Self(unsafe { NonNull::new_unchecked(Arc::as_ptr(resource).cast_mut()) })
    }

    /// # Safety
    ///
    /// The caller has a count that it forgot, and gives it up.
    #[inline]
    pub(super) unsafe fn into_count(self) -> Arc<Resource> {
        // SAFETY: the caller's promise, and the pointer is the `Arc`'s own.
        unsafe { Arc::from_raw(self.0.as_ptr()) }
    }

    pub(crate) fn downgrade(self) -> Weak<Resource> {
        // SAFETY: by the promise made to `new` a count is held, which this leaves as it is.
        Arc::downgrade(&ManuallyDrop::new(unsafe { Arc::from_raw(self.0.as_ptr()) }))
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        self.0.addr().get()
    }
}

impl Deref for ResourceRef {
    type Target = Resource;

    #[inline]
    fn deref(&self) -> &Resource {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_ref() }
    }
}
