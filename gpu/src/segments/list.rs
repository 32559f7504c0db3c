//! The passes of one dispatch, and the hazards between them.
//!
//! Passes form *jobs*. Jobs are independent, and each has groups of its own. A job of one pass is
//! spread over as many groups as it can use. The groups of a job of several run them in order, with
//! barriers between, and such a job is of one of two kinds:
//!
//! - Its passes are small, and it has one group.
//! - Its passes give each group the same *band* of whole rows, and no hazard leads out of a row.
//!
//! Any other hazard ends the dispatch. On few cores, so does a pass that is in it already. The lists
//! of a loop are then alike however its bulks are cut, so that few need compiling.

use super::{
    Api, Dispatch, Entry, Target,
    form::{Form, Wants},
    format::{self, HEADER_WORDS, IS_ACROSS, Kernel, LIST_WORDS, VIEW_WORDS, WAITS},
    turns::OVERHEAD,
    view::Access,
};
use hairspring_core::ops::Precision;

/// The most passes in a list: each has a header and a view.
const MOST_PASSES: usize = LIST_WORDS / (HEADER_WORDS + VIEW_WORDS);
/// Every Vulkan device allows this many groups along x.
pub const MOST_GROUPS: u32 = 65_535;
/// With more tiles than this, each group takes several, and reads the list only once for them.
pub const PASS_GROUPS: u32 = 2048;
/// However long the list, a pass may have this many.
pub const LEAST_GROUPS: u32 = MOST_GROUPS / MOST_PASSES as u32;
const _: () = assert!(LEAST_GROUPS <= PASS_GROUPS);
/// The passes that may lose their own groups in order to save a launch.
const MOST_SERIALIZED: usize = 4;

/// A set of jobs, each numbered after one of its passes.
type Jobs = u64;
const _: () = assert!(MOST_PASSES <= Jobs::BITS as usize);

/// Tells the passes of routines apart. A copy has none.
pub type Origin = Option<usize>;

#[derive(Debug)]
struct Pass {
    form: Form,
    origin: Origin,
    /// Where its header is.
    start: usize,
    job: usize,
    waits: bool,
    is_early: bool,
}

#[derive(Debug)]
struct Touch {
    access: Access,
    pass: usize,
}

#[derive(Debug)]
pub struct List {
    target: Target,
    entries: Vec<Entry>,
    /// Headers are filled in last, once the kernel is known.
    pub words: Vec<u32>,
    /// Those of its finished passes, each with its [`OVERHEAD`].
    pub instructions: usize,
    passes: Vec<Pass>,
    touches: Vec<Touch>,
    /// Those of the dispatch before, if nothing has come between.
    previous: Vec<Touch>,
}

impl List {
    pub fn new(target: &Target) -> Self {
        Self {
            target: *target,
            entries: target.entries().collect(),
            words: Vec::with_capacity(LIST_WORDS),
            instructions: 0,
            passes: Vec::with_capacity(MOST_PASSES),
            touches: Vec::with_capacity(LIST_WORDS / VIEW_WORDS),
            previous: Vec::with_capacity(LIST_WORDS / VIEW_WORDS),
        }
    }

    /// Starts the next dispatch.
    pub fn clear(&mut self) {
        self.words.clear();
        self.instructions = 0;
        self.passes.clear();
        std::mem::swap(&mut self.previous, &mut self.touches);
        self.touches.clear();
    }

    /// Notes that what runs before the next dispatch is unknown.
    pub fn forget(&mut self) {
        self.previous.clear();
    }

    #[inline]
    pub fn last(&self) -> Option<&Form> {
        self.passes.last().map(|pass| &pass.form)
    }

    /// Gives the last pass another form of the same indices, if it can keep its place.
    pub fn reform(&mut self, form: &Form) -> bool {
        let pass = self.passes.last_mut().filter(|pass| !pass.waits || form.shared.is_some());
        pass.map(|pass| pass.form = *form).is_some()
    }

    /// The jobs whose finished passes must come before an access.
    #[inline]
    fn before(&self, access: &Access) -> Jobs {
        let hazards = self.touches.iter().filter(|touch| touch.access.clashes(access));
        hazards.fold(0, |jobs, touch| jobs | 1 << self.passes[touch.pass].job)
    }

    /// Whether the last pass, which is not finished, may make an access.
    #[inline]
    pub fn allows(&self, access: &Access) -> bool {
        self.passes.last().is_some_and(|pass| self.before(access) & !(1 << pass.job) == 0)
    }

    /// Starts a pass whose body takes at most `words`, if it can share the dispatch.
    pub fn start(&mut self, form: &Form, origin: Origin, views: &[Access], words: usize) -> bool {
        let family = |form: &Form| (form.precision, form.is_tiled);
        if self.last().is_some_and(|last| family(last) != family(form))
            || self.words.len() + HEADER_WORDS + words > form.list_words()
            || self.target.has_few_cores()
                && origin.is_some()
                && self.passes.iter().any(|pass| pass.origin == origin)
        {
            return false;
        }
        let before = views.iter().fold(0, |jobs, access| jobs | self.before(access));
        let mut job = self.passes.len();
        if before != 0 {
            // The oldest is most likely the chain that the others feed.
            job = before.trailing_zeros() as usize;
            let is_before = |pass: &Pass| before >> pass.job & 1 != 0;
            let joined = || self.passes.iter().filter(|pass| is_before(pass));
            let can_join = if form.shared.is_some() {
                joined().all(|pass| pass.form.shared.is_some())
            } else {
                let keeps_to_rows = |Touch { access, .. }: &Touch| {
                    views.iter().all(|other| access.keeps_to_rows(other))
                };
                joined().all(|pass| pass.form.shares_bands(form))
                    && self.touches.iter().all(keeps_to_rows)
            };
            if !can_join
                || before.count_ones() > 1
                    && joined().filter(|pass| pass.job != job).count() > MOST_SERIALIZED
            {
                return false;
            }
            self.passes.iter_mut().filter(|pass| is_before(pass)).for_each(|pass| pass.job = job);
        }
        let is_early = form.kind == format::PRODUCT && !self.previous.is_empty() && {
            // Whole spans count, since a load also brings its neighbours into the cache.
            let spoils = |it: &Access| it.writes && it.view.span.overlaps(&views[1].view.span);
            !self.previous.iter().any(|touch| spoils(&touch.access))
        };
        let (start, waits) = (self.words.len(), before != 0);
        self.passes.push(Pass { form: *form, origin, start, job, waits, is_early });
        self.words.extend([0; HEADER_WORDS]);
        true
    }

    /// Ends the last pass, whose body has been appended to `words`.
    pub fn finish(&mut self, views: &[Access], counts: [u32; 2]) {
        let pass = self.passes.len() - 1;
        self.words[self.passes[pass].start + 14..][..2].copy_from_slice(&counts);
        let is_product = self.passes[pass].form.kind >= format::PRODUCT;
        self.instructions += OVERHEAD + if is_product { 0 } else { counts[1] as usize };
        self.touches.extend(views.iter().map(|&access| Touch { access, pass }));
    }

    /// Chooses the kernel and deals out the groups.
    pub fn dispatch(&mut self) -> Option<Dispatch<'_>> {
        let chains = self
            .passes
            .iter()
            .fold(0, |jobs: Jobs, pass| jobs | Jobs::from(pass.waits) << pass.job);
        let shared = |pass: &Pass| pass.form.shared.filter(|_| chains >> pass.job & 1 != 0);
        let mut wants = Wants::default();
        for pass in &self.passes {
            let its = shared(pass).unwrap_or(pass.form.alone);
            wants.wide |= its.wide;
            wants.most_threads |= its.most_threads;
        }
        let entry = self.entry(self.last()?, wants);
        let threads = entry.threads();

        let most_groups = PASS_GROUPS.min(MOST_GROUPS / self.passes.len() as u32);
        let (mut groups, mut first_groups) = (0, [0; MOST_PASSES]);
        for (number, pass @ Pass { form, start, job, waits, is_early, .. }) in
            self.passes.iter().enumerate()
        {
            let tiling = &form.tiling;
            let cut = tiling.cut(threads, entry.kernel.width);
            let tiles = tiling.tiles(cut, threads);
            let count = if shared(pass).is_some() { 1 } else { tiles.min(most_groups) };
            if *job == number {
                first_groups[number] = groups;
                groups += count;
            }
            let next =
                self.passes.get(number + 1).map_or(format::END, |next| next.start as u32 / 4);
            let flags = u32::from(*waits) * WAITS
                + u32::from(tiling.is_across) * IS_ACROSS
                + u32::from(*is_early) * format::IS_EARLY;
            let [_, b, c, d, len] = tiling.shape;
            let header = &mut self.words[*start..][..HEADER_WORDS];
            header[..4].copy_from_slice(&[first_groups[*job], count, next, flags]);
            header[4..8].copy_from_slice(&[tiles, cut.parts, cut.chunk, len]);
            header[8..14].copy_from_slice(&[tiling.rows(), b, c, d, form.kind, cut.lane_bits]);
        }
        if self.target.api == Api::Cuda {
            self.words.resize(entry.list_words, 0);
        }
        Some(Dispatch { entry, groups, list: bytemuck::cast_slice(&self.words) })
    }

    fn entry(&self, form: &Form, wants: Wants) -> Entry {
        let kernel: Kernel = match (form.precision, form.is_tiled) {
            (Precision::Single, false) if wants.wide => format::WIDE,
            (Precision::Single, false) => format::NARROW,
            (Precision::Single, true) => format::TILED,
            (Precision::Double, false) => format::NARROW_F64,
            (Precision::Double, true) => format::TILED_F64,
        };
        let threads = if wants.most_threads { self.target.most_threads() } else { 0 };
        // Entries come in order of size, so the first that will do is the least.
        let entry = self.entries.iter().find(|entry| {
            entry.threads() >= threads
                && entry.list_words >= self.words.len()
                && entry.kernel == kernel
        });
        *entry.expect("the routine was lowered for this target")
    }
}
