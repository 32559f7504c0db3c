//! A ring of work in program order, like a processor's reorder buffer.
//!
//! One [`Submitter`] appends entries, each a piece of [`Work`] with its [`Accesses`]. Any number of
//! *drivers* run them, so that the results are those of running them one by one. A driver is a pool
//! task that the window has asked for ([`attend`]), a thread that waits for something ([`help`]),
//! or the feeder of an in-order lane ([`Bulk`]). The window decides order; threads, clocks and
//! sleeping belong to its [`Host`].
//!
//! ```text
//!      reclaimed      head                 analysed             tail
//!   ------+------------+----------------------+-------------------+------>  program order
//!    free |    done    | waiting, running or done: may start when | free
//!         |            | its predecessors are | it is the oldest  |
//! ```
//!
//! An entry is *waiting*, then *running* once a driver has claimed it, then *done*. Its record
//! stays in place until the submitter needs the room. Claiming and finishing take no lock. Finding
//! predecessors takes one that drivers only try, and that the submitter takes once for many entries.

mod analysis;
mod board;
mod bulk;
mod crew;
mod drive;
mod hazards;
mod lock;
mod pause;
mod predecessors;
mod record;
mod seq;
mod state;
mod storage;
mod submit;
mod turn;

#[cfg(all(test, loom))]
mod models;
#[cfg(test)]
mod rig;
#[cfg(all(test, not(loom)))]
mod tests;

pub use bulk::Bulk;
pub use drive::{Activity, Goal, Pace};
pub use hazards::Survey;
pub use pause::Nanos;
pub use record::{Accesses, Footprint, Progress, Work};
pub use seq::Seq;
pub use storage::{Allocate, Fixed, MAX_ENTRIES, Storage};
pub use submit::Submitter;
pub use turn::Turn;

use crate::pool::Barrier;
use crate::sync::{Ordering, Padded, UnsafeCell, array_of, const_fn, fence};
use analysis::{Analysis, Look};
use board::{Board, Helper, Seat};
use core::{fmt, marker::PhantomData, mem::MaybeUninit, ptr::NonNull};
use crew::Crew;
use drive::{Driver, Role, serial};
use hazards::Live;
use lock::TryLock;
use predecessors::Predecessors;
use record::Erased;
use seq::Frontier;
use state::{State, States};

/// What a window needs from the platform.
///
/// # Safety
///
/// `window` returns the same window every time, and no other host returns that one.
pub unsafe trait Host: Sync + Sized + 'static {
    /// Where the window keeps its rings.
    type Storage: Storage;

    /// The window.
    fn window(&self) -> &Window<Self>;

    /// Has a worker call [`attend`], once, after the work that already waits for one.
    fn recruit(&self);

    /// Called when an entry or a shared loop has moved on while the alert is up.
    fn alerted(&self);

    /// Called when an entry has said no to [`Work::may_start`]. The host must [`resume`] it.
    fn turned_away(&self, _entry: Seq) {}

    /// Whether a driver is in a run of entries that share so much that another should stay out.
    fn is_engrossed(&self) -> bool {
        false
    }

    /// Whether this thread has had to wait for such a driver since it last asked. It then stops
    /// running entries out of order.
    fn has_collided(&self) -> bool {
        false
    }

    /// How long an attendant leaves a few new entries, in case their submitter is about to wait, and
    /// so would run them from its own cache.
    fn hesitation(&self) -> Nanos {
        0
    }

    /// Calls [`Window::raise_alert`], and then sleeps until `alerted` is called, unless `awake`
    /// says yes. It may return early.
    fn sleep_unless(&self, awake: &dyn Fn() -> bool);

    /// The longest that a driver may spin with nothing to do. With zero, no clock is needed.
    fn spin_time(&self) -> Nanos;

    /// A clock that never goes back.
    fn now(&self) -> Nanos;

    /// Offers this core to another thread.
    fn yield_now(&self);
}

/// Where an entry's record starts. The submitter writes it before it publishes the entry.
struct Offset(UnsafeCell<u32>);

#[repr(transparent)]
struct Byte(core::cell::UnsafeCell<MaybeUninit<u8>>);

#[cfg(not(loom))]
// SAFETY: an integer is valid as zeros.
unsafe impl bytemuck::Zeroable for Offset {}
// SAFETY: it is valid whatever it holds.
unsafe impl bytemuck::Zeroable for Byte {}

type PerEntry<H, T> = <<H as Host>::Storage as Storage>::PerEntry<T>;

/// The part of a window that threads share. Entries that never ran are not dropped with it.
// Fields in order: small cores reach only short offsets in one instruction.
#[repr(C)]
pub struct Window<H: Host> {
    /// The entries before this are published. Written by the submitter.
    tail: Padded<Frontier>,
    /// The entries before this are done. Written now and then by any driver, so it lags.
    head: Padded<Frontier>,
    /// The last entry that a driver set out to take without claiming it: see `drive`.
    inherited: Padded<Frontier>,
    /// The unfinished entries before this have their predecessors. Written under `analysis`.
    analysed: Padded<Frontier>,
    crew: Padded<Crew>,
    states: PerEntry<H, State>,
    offsets: PerEntry<H, Offset>,
    records: <H::Storage as Storage>::PerByte<Byte>,
    predecessors: <H::Storage as Storage>::PerAccess<Predecessors>,
    analysis: Padded<TryLock<Analysis<H::Storage>>>,
    board: Board<<H::Storage as Storage>::PerSeat<Seat>>,
}

// SAFETY: records are `Send`, and each passes from the submitter to one driver through the tail and
// a claim. The other cells are guarded as their types describe, and storage is plain arrays.
unsafe impl<H: Host> Sync for Window<H> where H::Storage: Sync {}
// SAFETY: as for `Sync`.
unsafe impl<H: Host> Send for Window<H> where H::Storage: Send {}

/// Builds a window from its arrays, in `const` code or not.
macro_rules! window {
    ($workers:expr, $states:expr, $offsets:expr, $records:expr, $predecessors:expr, $table:expr, $seats:expr) => {
        Window {
            tail: Padded::new(Frontier::new()),
            head: Padded::new(Frontier::new()),
            inherited: Padded::new(Frontier::new()),
            analysed: Padded::new(Frontier::new()),
            crew: Padded::new(Crew::new($workers)),
            analysis: Padded::new(TryLock::new(Analysis {
                nodes: $table,
                cells: $table,
                buckets: $table,
                live: Live::NONE,
            })),
            board: Board::new($seats),
            states: $states,
            offsets: $offsets,
            records: $records,
            predecessors: $predecessors,
        }
    };
}

impl<H, const ENTRIES: usize, const BYTES: usize, const ACCESSES: usize, const SEATS: usize>
    Window<H>
where
    H: Host<Storage = Fixed<ENTRIES, BYTES, ACCESSES, SEATS>>,
{
    const_fn! {
        /// An empty window that may keep up to `workers` workers busy.
        pub fn new(workers: usize) -> Self {
            const { storage::check_sizes(ENTRIES, BYTES, ACCESSES) };
            window!(
                workers,
                array_of![State::new(); ENTRIES],
                array_of![Offset(UnsafeCell::new(0)); ENTRIES],
                array_of![Byte(core::cell::UnsafeCell::new(MaybeUninit::uninit())); BYTES],
                array_of![Predecessors::new(); ACCESSES],
                bytemuck::zeroed(),
                array_of![Seat::new(); SEATS]
            )
        }
    }
}

impl<H: Host> Window<H> {
    /// An empty window that may keep up to `workers` workers busy.
    ///
    /// # Panics
    ///
    /// If the arrays' lengths are not as [`Storage`] describes them.
    #[cfg(not(loom))]
    pub fn allocate(storage: &H::Storage, workers: usize) -> Self
    where
        H::Storage: Allocate,
    {
        let window: Self = window!(
            workers,
            storage.per_entry(),
            storage.per_entry(),
            storage.per_byte(),
            storage.per_access(),
            storage.per_access(),
            storage.per_seat()
        );
        storage::check_sizes(window.entries(), window.bytes(), window.predecessors.as_ref().len());
        window
    }

    /// Lets long runs of tiny entries go without fences. No [`Bulk`] can be taken from such a window.
    #[must_use]
    pub fn with_barrier(mut self, barrier: Option<Barrier>) -> Self {
        self.crew.barrier = barrier;
        self
    }

    /// The most entries that can be in flight.
    #[inline]
    pub fn entries(&self) -> usize {
        self.states.as_ref().len()
    }

    /// The most bytes that their records can take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.records.as_ref().len()
    }

    /// The end of the published entries.
    #[inline]
    pub fn tail(&self) -> Seq {
        self.tail.get()
    }

    /// The oldest unfinished entry, or the tail. The caller sees what all before it wrote.
    #[inline]
    pub fn oldest(&self) -> Seq {
        self.states().first_unfinished(self.head.get())
    }

    /// Whether a goal has been reached. If so, the caller sees what its entries wrote.
    #[inline]
    pub fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Entry(seq) => self.states().is_done(seq),
            Goal::Before(end) => !self.oldest().is_before(end),
        }
    }

    /// Whether all before a claimed entry are done, and none after it has been claimed. If so, one
    /// that is claimed from now on sees what the caller has written.
    pub fn runs_alone(&self, seq: Seq) -> bool {
        // SeqCst: a claim that we miss comes after this, and is followed by a fence of its own.
        fence(Ordering::SeqCst);
        let mut later = (seq + 1).up_to(self.tail());
        self.oldest() == seq && later.all(|it| self.states().stage(it) == state::Stage::Waiting)
    }

    /// From now on the host is [`alerted`](Host::alerted) to progress. What the caller reads next
    /// shows any progress that it will not be alerted to.
    pub fn raise_alert(&self) {
        self.crew.raise_alert();
    }

    /// Stops the alerts. The host must keep this from racing with `raise_alert`.
    pub fn lower_alert(&self) {
        self.crew.lower_alert();
    }

    #[inline]
    fn oldest_from(&self, known: Seq) -> Seq {
        self.states().first_unfinished(known.or_later(self.head.get()))
    }

    #[inline]
    fn states(&self) -> States<'_> {
        States(self.states.as_ref())
    }

    #[inline]
    fn records(&self) -> NonNull<u8> {
        NonNull::from(self.records.as_ref()).cast()
    }

    /// For a published entry whose room cannot be reclaimed meanwhile.
    #[inline]
    fn offset(&self, seq: Seq) -> usize {
        // SAFETY: the submitter wrote it before publishing, and writes again only after reclaiming.
        seq.slot(self.offsets.as_ref()).0.with(|offset| unsafe { *offset }) as usize
    }

    /// # Safety
    ///
    /// The caller is the submitter, and the entry's slot is free.
    #[inline]
    unsafe fn set_offset(&self, seq: Seq, offset: usize) {
        // SAFETY: nobody reads a free slot.
        seq.slot(self.offsets.as_ref()).0.with_mut(|slot| unsafe { *slot = offset as u32 });
    }

    /// As for `offset`.
    #[inline]
    fn record(&self, seq: Seq) -> Erased<H> {
        // SAFETY: the submitter placed the record inside `records`.
        Erased(unsafe { self.records().add(self.offset(seq)) }, PhantomData)
    }

    /// Whether a thread that may run the entries before `end` could start something.
    fn has_work(&self, end: Seq, helper: Helper) -> bool {
        self.board.has_parts_for(helper) || self.look(self.oldest(), end) != Look::Nothing
    }
}

impl<H: Host> fmt::Debug for Window<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window")
            .field("oldest", &self.oldest())
            .field("tail", &self.tail())
            .finish()
    }
}

/// Drives the window on a worker, in answer to one call of [`Host::recruit`].
///
/// It returns when there has been nothing to do for the spin time, or when `stay` says no. If it
/// leaves work behind, it recruits again. Threads that give the same `seat` each time are dealt the
/// same parts of shared loops; a seat past the last takes no part in other threads' loops.
#[inline]
pub fn attend<H: Host>(host: &H, seat: usize, pace: &mut Pace, stay: impl FnMut(Activity) -> bool) {
    let window = host.window();
    let (oldest, is_lookout) = if serial::applies(host) {
        (serial::drive(host, window.tail(), stay), true)
    } else {
        let mut driver = Driver::new(host, seat, Role::Lookout, *pace);
        driver.drive(stay);
        driver.report();
        *pace = driver.pace;
        (driver.oldest, driver.role == Role::Lookout)
    };
    if window.crew.leave(is_lookout)
        && oldest != window.tail()
        && window.has_work(window.tail(), Helper { seat, last: None })
    {
        recruit(host, 1);
    }
}

/// Drives the window until `goal` is reached, and says whether it was. It gives up when there has
/// been nothing to do for the spin time, or when `stay` says no. `seat` is as for [`attend`].
#[inline]
pub fn help<H: Host>(
    host: &H,
    seat: usize,
    pace: &mut Pace,
    goal: Goal,
    stay: impl FnMut(Activity) -> bool,
) -> bool {
    if serial::applies(host) {
        let (end, tail) = (goal.end(), host.window().tail());
        let published = if tail.is_before(end) { tail } else { end };
        return !serial::drive(host, published, stay).is_before(end);
    }
    let mut driver = Driver::new(host, seat, Role::Waiter(goal), *pace);
    driver.drive(stay);
    driver.report();
    *pace = driver.pace;
    driver.has_arrived()
}

/// Sleeps until it is worth calling [`help`] again with the same `seat` and `goal`.
pub fn doze<H: Host>(host: &H, seat: usize, goal: Goal) {
    host.sleep_unless(&|| is_worth_helping(host, seat, goal));
}

/// Whether [`help`] would find its goal reached, or something to run.
pub fn is_worth_helping<H: Host>(host: &H, seat: usize, goal: Goal) -> bool {
    let (window, helper) = (host.window(), Helper { seat, last: goal.limit() });
    window.has_reached(goal) || window.has_work(goal.horizon(window), helper)
}

/// Returns the oldest unfinished entry. The accesses of those before it are never visited again.
pub fn retire<H: Host>(host: &H) -> Seq {
    let oldest = host.window().oldest();
    host.window().release(host, oldest);
    oldest
}

/// Finishes an entry that was handed off.
///
/// # Safety
///
/// The entry returned [`Progress::HandedOff`] or will, its work is over, and this is the only call
/// for it.
pub unsafe fn complete<H: Host>(host: &H, seq: Seq) {
    host.window().states().finish(seq);
    announce(host);
}

/// Has an entry that said no to [`Work::may_start`] asked again.
///
/// # Safety
///
/// [`Host::turned_away`] has been called for the entry, and this is the only answer to that call.
pub unsafe fn resume<H: Host>(host: &H, seq: Seq) {
    host.window().states().unclaim(seq);
    announce(host);
}

/// Makes it known that entries have finished, from a thread that does not go on to drive.
fn announce<H: Host>(host: &H) {
    fence(Ordering::SeqCst);
    let oldest = host.window().oldest();
    host.window().head.set(oldest);
    tell(host, oldest);
}

/// After a fence that follows the finishing of entries, tells whoever needs to know. That fence
/// pairs with the one of a lookout that leaves or a waiter that sleeps: see `crew`.
#[inline]
fn tell<H: Host>(host: &H, oldest: Seq) {
    let roll = host.window().crew.roll();
    if roll.is_alerted() {
        host.alerted();
    }
    if roll.is_short_of(1) && oldest.is_before(host.window().tail()) {
        recruit(host, 1);
    }
}

/// Recruits until there are `wanted` lookouts, or no more workers.
#[cold]
fn recruit<H: Host>(host: &H, wanted: usize) {
    for _ in 0..wanted {
        if !host.window().crew.enlist(wanted) {
            break;
        }
        host.recruit();
    }
}

#[inline]
fn pass_on_alert<H: Host>(host: &H) {
    if host.window().crew.roll().is_alerted() {
        host.alerted();
    }
}
