//! From a user's closure to a job.

use super::{
    Graph, Job, Plan,
    recent::HeldPlan,
    trace::{Lease, Trace},
};
use crate::{Arguments, Error, ErrorKind, Queue, Recorder, Result, name::Name};
use std::sync::Arc;

impl<B> Queue<B> {
    /// Submits a block of [array ops](crate::ops) as one task.
    ///
    /// `block` runs at once, but only to say what is to be computed. If shapes do not fit, the
    /// error gives the line of the op, and nothing is submitted. If an input turns out to be the
    /// work of a failed task, only the outputs that depend on it are marked, in a block of up to
    /// 448 boxes.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let x = q.buffer_from([2, 2], &[1.0, 3.0, 2.0, 6.0])?;
    /// q.ops(|g| {
    ///     let rows = g.get(&x);
    ///     g.set(&x, rows / rows.sum(1));
    /// })?;
    /// assert_eq!(q.read(&x)?, [0.25_f64, 0.75, 0.25, 0.75]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    ///
    /// A value cannot leave its block:
    ///
    /// ```compile_fail,E0521
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// let x = q.buffer::<f32, 1>(4).unwrap();
    /// let mut kept = None;
    /// q.ops(|g| kept = Some(g.get(&x)));
    /// ```
    ///
    /// Nor can it enter another:
    ///
    /// ```compile_fail,E0521
    /// # let rt = hairspring::Runtime::new().unwrap();
    /// # let (mut q, mut other) = (rt.queue(), rt.queue());
    /// q.ops(|g| {
    ///     let one = g.get(1.0_f32);
    ///     other.ops(|inner| drop(inner.get(2.0_f32) + one));
    /// });
    /// ```
    ///
    /// The buffers that it names must outlive the call:
    ///
    /// ```compile_fail,E0597
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// let x = q.buffer::<f32, 1>(4).unwrap();
    /// q.ops(|g| {
    ///     let handle = x.clone();
    ///     g.set(&handle, 1.0);
    /// });
    /// ```
    #[inline]
    #[track_caller]
    pub fn ops<'env>(&mut self, block: impl for<'g> FnOnce(&'g Graph<'g, 'env>)) -> Result {
        let name = self.station.take_name();
        self.submit_trace(name, record(block))
    }

    /// Not generic over the block, so one copy of it serves them all.
    fn submit_trace(&mut self, name: Name, mut recorded: Lease) -> Result {
        let trace = recorded.trace();
        // SAFETY: the plan is the trace's, whose buffers outlive the caller's call. The job becomes
        // this queue's next entry, or is dropped.
        let job = unsafe { Job::new(name, self.plan(name, trace)?, trace) };
        self.station.submit_job(job)
    }

    /// Finds or makes the plan for a trace whose boxes are in bounds, and the layouts for it.
    ///
    /// # Safety
    ///
    /// As for [`RecentPlans::find`](super::RecentPlans::find).
    #[inline(always)]
    unsafe fn plan(&mut self, name: Name, trace: &mut Trace) -> Result<HeldPlan> {
        let tail = self.station.tail();
        // SAFETY: the caller's promise, and this is the queue's tail.
        let known = unsafe { self.station.plans.find(&trace.words, tail) };
        let plan = match known.filter(|_| trace.out_of_bounds.is_none()) {
            Some(plan) => plan,
            None => {
                let plan = self.plan_from_runtime(name, trace)?;
                let oldest = self.station.oldest();
                // SAFETY: as above, and the entries before the oldest have finished.
                unsafe { self.station.plans.offer(plan, oldest, tail) }
            }
        };
        plan.make_layouts(&trace.buffers, name)?;
        Ok(plan)
    }

    #[inline(never)]
    fn plan_from_runtime(&self, name: Name, trace: &mut Trace) -> Result<Arc<Plan>> {
        if let Some(error) = trace.out_of_bounds.take() {
            return Err(error);
        }
        // A thread that no longer exists may hold the lock on the runtime's plans.
        if self.runtime.pool().is_forked() {
            return Err(Error::new(
                ErrorKind::Forked,
                format_args!("cannot plan {name} after the process has forked"),
            ));
        }
        self.runtime.plans().find_or_make(trace, name)
    }
}

impl<A: Arguments> Recorder<'_, A> {
    /// As [`Queue::ops`]. The block's scalars are recorded with it; one that changes from replay
    /// to replay belongs in a buffer, which a recorded task can fill.
    #[track_caller]
    pub fn ops<'env>(&mut self, block: impl for<'g> FnOnce(&'g Graph<'g, 'env>)) -> Result {
        let name = self.queue.station.take_name();
        let mut recorded = record(block);
        let trace = recorded.trace();
        // SAFETY: the plan is the trace's, whose buffers outlive this call. The job does not.
        let job = unsafe { Job::new(name, self.queue.plan(name, trace)?, trace) };
        self.record_job(&job)
    }
}

#[inline]
fn record<'env>(block: impl for<'g> FnOnce(&'g Graph<'g, 'env>)) -> Lease {
    let lease = Lease::new();
    block(&Graph::new(lease.shared()));
    lease
}
