//! From a user's closure to a job.

use super::{Graph, trace::Trace};
use crate::{Arguments, Error, ErrorKind, Queue, Recorder, Result, name::Name, queue::job::Job};
use std::cell::RefCell;

impl<B> Queue<B> {
    /// Submits a block of [array ops](crate::ops) as one task.
    ///
    /// `block` runs at once, but only to say what is to be computed. If shapes do not fit, the
    /// error gives the line of the op, and nothing is submitted. If an input turns out to be the
    /// work of a failed task, only the outputs that depend on it are marked.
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
    fn submit_trace(&mut self, name: Name, mut trace: Box<Trace>) -> Result {
        // SAFETY: the job's parts come from one trace, whose buffers outlive the caller's call.
        let result =
            self.job(name, &mut trace).and_then(|job| unsafe { self.station.submit_job(job) });
        trace.recycle();
        result
    }

    /// Finds or makes the plan for a trace, and binds it to the trace's buffers.
    #[inline(always)]
    fn job<'t>(&mut self, name: Name, trace: &'t mut Trace) -> Result<Job<'t>> {
        trace.finish()?;
        let plan = self.station.plans.find(&trace.tape, || {
            // A thread that no longer exists may hold the lock on the runtime's plans.
            if self.runtime.pool().is_forked() {
                return Err(Error::new(
                    ErrorKind::Forked,
                    format_args!("cannot plan {name} after the process has forked"),
                ));
            }
            self.runtime.plans().find_or_make(trace, name)
        })?;
        plan.bind(trace, name)?;
        Ok(Job { name, plan, uses: &trace.uses, args: trace.scalars.as_flattened() })
    }
}

impl<A: Arguments> Recorder<'_, A> {
    /// As [`Queue::ops`]. The block's scalars are recorded with it; one that changes from replay
    /// to replay belongs in a buffer, which a recorded task can fill.
    #[track_caller]
    pub fn ops<'env>(&mut self, block: impl for<'g> FnOnce(&'g Graph<'g, 'env>)) -> Result {
        let name = self.queue.station.take_name();
        let mut trace = record(block);
        // SAFETY: the job's parts come from one trace, whose buffers outlive this call.
        let result =
            self.queue.job(name, &mut trace).and_then(|job| unsafe { self.record_job(job) });
        trace.recycle();
        result
    }
}

#[inline]
fn record<'env>(block: impl for<'g> FnOnce(&'g Graph<'g, 'env>)) -> Box<Trace> {
    let trace = RefCell::new(Trace::begin());
    block(&Graph::new(&trace));
    trace.into_inner()
}
