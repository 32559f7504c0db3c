//! What a task uses, in the form that checks, marks and hazards all work on.

use super::{Conflicts, Owner, Readers, ResourceRef};
use crate::{Error, ErrorKind, Result, name::Name};
use hairspring_core::{Access, Mode, window};
use std::fmt;

/// A task with more uses than this has them sorted, in place of compared in pairs.
const FEW_USES: usize = 32;

/// A box of a resource, and what a task does to it.
pub type Use = Access<ResourceRef>;

/// Everything that one task uses.
pub trait Uses: Copy + Send + Sync {
    /// Calls `visit` with each use, in the same order every time.
    fn each(&self, visit: &mut impl FnMut(Use));

    /// As `each`, for a closure that is not to be passed on.
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(Use)) {
        self.each(&mut visit);
    }

    /// Whether the task runs even when an input is spoiled, for the sake of its other outputs.
    #[inline]
    fn runs_despite_marks(&self) -> bool {
        false
    }

    /// Whether one use's new contents depend on another's old ones. Both are counted as by `each`.
    #[inline]
    fn depends(&self, _output: usize, _input: usize) -> bool {
        true
    }
}

impl Uses for Use {
    #[inline(always)]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        visit(*self);
    }
}

impl Uses for &[Use] {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.iter().copied().for_each(visit);
    }
}

/// Uses as the window sees them.
#[derive(Clone, Copy)]
pub(crate) struct ForWindow<U>(pub(crate) U);

impl<U: Uses> window::Accesses for ForWindow<U> {
    #[inline]
    fn count(&self) -> usize {
        let mut count = 0;
        self.0.for_each(|_| count += 1);
        count
    }

    #[inline]
    fn foretell(&self, writes: bool, mut hint: impl FnMut(*const u8)) {
        self.0.for_each(
            #[inline(always)]
            |Use { resource, rect, mode }| {
                if mode.writes() == writes {
                    hint(
                        resource
                            .elements::<u8>()
                            .as_ptr()
                            .cast::<u8>()
                            .wrapping_add(resource.binding(rect).offset(rect.start)),
                    );
                }
            },
        );
    }

    #[inline]
    fn declare(&self, survey: &mut window::Survey<'_>) {
        self.0.for_each(
            #[inline(always)]
            |Use { resource, rect, mode }| {
                let access = Access { resource: resource.address(), rect, mode };
                let is_whole = rect.covers(&resource.rect());
                // Freezing waited for the writers, and there will be no more.
                if mode.writes() || !resource.is_frozen() {
                    if is_whole { survey.add_whole(access) } else { survey.add(access) }
                }
            },
        );
    }
}

/// What one queue's tasks may use: its own data, and for reading its runtime's frozen data.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    pub(crate) queue: Owner,
    pub(crate) runtime: Owner,
    /// The queue's window, as frozen data remembers it.
    pub(crate) reader: Readers,
}

impl Permit {
    /// Frozen data that it allows will from then on wait for this window before it is freed.
    #[inline]
    pub(crate) fn allows(&self, resource: ResourceRef, mode: Mode) -> bool {
        let owner = resource.owner();
        if owner == self.queue {
            return true;
        }
        let is_allowed = !mode.writes() && self.only_reads(owner);
        if is_allowed {
            resource.readers.add(self.reader);
        }
        is_allowed
    }

    #[inline]
    fn only_reads(&self, owner: Owner) -> bool {
        owner == self.runtime || owner == self.queue.reading()
    }

    /// Refuses a use of foreign data, or of a box that is out of bounds.
    #[inline]
    pub(crate) fn check_one(&self, task: Name, used: Use) -> Result {
        if self.accepts(used) { Ok(()) } else { Err(self.mistake_in(used).explain(task)) }
    }

    /// Finds what `check_one` refuses, or a task that aliases what it writes.
    #[inline(always)]
    #[expect(clippy::result_large_err, reason = "it is inlined, and a box would allocate")]
    pub(crate) fn check(&self, uses: &impl Uses) -> Result<(), Mistake> {
        let mut is_valid = true;
        uses.for_each(
            #[inline(always)]
            |used| is_valid &= self.accepts(used),
        );
        each_pair(
            uses,
            #[inline(always)]
            |first, second| is_valid &= !first.conflicts_with(&second),
        );
        if is_valid { Ok(()) } else { self.find_mistake(*uses) }
    }

    /// As `check`, for a caller that may allocate, and that has room to sort many uses in.
    #[inline(always)]
    #[expect(clippy::result_large_err, reason = "it is inlined")]
    pub(crate) fn check_in(&self, uses: &impl Uses, room: &mut Conflicts) -> Result<(), Mistake> {
        if window::Accesses::count(&ForWindow(*uses)) <= FEW_USES {
            return self.check(uses);
        }
        let aliasing = || {
            let pair = room.find(|all| uses.for_each(|used| all.push((used, all.len()))));
            pair.map(|(first, second)| Mistake::aliasing(first, second))
        };
        self.first_refused(uses).or_else(aliasing).map_or(Ok(()), Err)
    }

    fn first_refused(&self, uses: &impl Uses) -> Option<Mistake> {
        let mut mistake = None;
        uses.for_each(|used| {
            if !self.accepts(used) {
                mistake.get_or_insert(self.mistake_in(used));
            }
        });
        mistake
    }

    #[cold]
    #[expect(clippy::result_large_err, reason = "a box would allocate")]
    fn find_mistake(&self, uses: impl Uses) -> Result<(), Mistake> {
        let mut mistake = self.first_refused(&uses);
        each_pair(&uses, |first, second| {
            if first.conflicts_with(&second) {
                mistake.get_or_insert(Mistake::aliasing(first, second));
            }
        });
        mistake.map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn accepts(&self, Use { resource, rect, mode }: Use) -> bool {
        let is_ordered = (0..3).all(|axis| rect.start[axis] <= rect.end[axis]);
        self.allows(resource, mode) && is_ordered && resource.rect().covers(&rect)
    }

    #[cold]
    fn mistake_in(&self, used: Use) -> Mistake {
        let (kind, problem) = match used.resource.owner() {
            _ if self.allows(used.resource, used.mode) => {
                (ErrorKind::OutOfBounds, "the box is out of bounds")
            }
            owner if self.only_reads(owner) => (ErrorKind::Frozen, "the buffer is frozen"),
            owner if owner.is_runtime() => {
                (ErrorKind::WrongQueue, "the buffer belongs to another runtime")
            }
            Owner::NOBODY => {
                (ErrorKind::WrongQueue, "the buffer was borrowed by a scope that has ended")
            }
            _ => (ErrorKind::WrongQueue, "the data belongs to another queue"),
        };
        Mistake { kind, problem, used, other: None }
    }
}

/// What is wrong with a task's uses. Putting it into words is a separate step, which allocates.
#[derive(Clone, Copy)]
pub(crate) struct Mistake {
    kind: ErrorKind,
    problem: &'static str,
    used: Use,
    other: Option<Use>,
}

impl Mistake {
    pub(crate) fn aliasing(first: Use, second: Use) -> Self {
        let problem = "a task may reach what it writes through one access only";
        Self { kind: ErrorKind::Aliasing, problem, used: first, other: Some(second) }
    }

    pub(crate) fn overlapping_chunks(first: Use, second: Use) -> Self {
        let problem = "two chunks of a kernel may not write the same element";
        Self { kind: ErrorKind::OverlappingChunks, problem, used: first, other: Some(second) }
    }

    #[cold]
    pub(crate) fn explain(self, task: Name) -> Error {
        let other = fmt::from_fn(|f| {
            self.other.map_or(Ok(()), |other| write!(f, " and {}", describe(other)))
        });
        Error::new(
            self.kind,
            format_args!("{task} {}{other}, but {}", describe(self.used), self.problem),
        )
    }

    /// An error that names nothing, and so allocates nothing.
    pub(crate) fn state(self) -> Error {
        Error::fixed(self.kind, self.problem)
    }
}

/// Inlined whole, it folds to one comparison of addresses for each pair that has a write.
#[inline(always)]
fn each_pair(uses: &impl Uses, mut visit: impl FnMut(Use, Use)) {
    let mut firsts = 0;
    uses.for_each(
        #[inline(always)]
        |first| {
            let mut seconds = 0;
            uses.for_each(
                #[inline(always)]
                |second| {
                    if seconds > firsts {
                        visit(first, second);
                    }
                    seconds += 1;
                },
            );
            firsts += 1;
        },
    );
}

fn describe(used: Use) -> impl fmt::Display {
    let verb = if used.mode.writes() { "writes" } else { "reads" };
    fmt::from_fn(move |f| write!(f, "{verb} {}", used.resource.describe(used.rect)))
}
