//! A kernel on its way into a queue.

use super::{
    check::check,
    chunked::Chunked,
    entry::{DeviceSide, Launched, Prepared},
    portable::obstacle,
    share::Spread,
};
use crate::{
    Error, ErrorKind, Outcome, Result,
    name::Name,
    queue::{Fate, Runner, Station, layout_of_both, stage_both},
};
use hairspring_core::Rect;
use std::marker::PhantomData;

/// A kernel that has been split and mapped, and has yet to be checked.
// Its body for devices goes beside it. With a destructor, it could not be kept in registers.
#[derive(Clone, Copy)]
pub(crate) struct Draft<C> {
    pub(crate) name: Name,
    pub(crate) kernel: Prepared<C>,
    /// The most that were asked for.
    pub(super) chunks: Option<usize>,
}

/// What an entry keeps in its trailer: the kernel's table, and its arguments for devices.
type Trailer<'a> = (&'a [Rect], &'a [u8]);

impl<C: Chunked> Draft<C> {
    /// Checks its boxes, and gives up a body that no device could run with them.
    #[inline(always)]
    pub(crate) fn check(&self, station: &mut Station, device: &mut DeviceSide) -> Result {
        check(self.name, &self.kernel, station)?;
        if let Ok(body) = device
            && let Some(reason) =
                obstacle(&self.kernel.range(), self.kernel.reaches(&mut station.reaches))
        {
            if !body.has_cpu_body {
                return Err(unportable(self.name, reason));
            }
            *device = Err(reason);
        }
        Ok(())
    }

    /// For one that has been checked: how the ranks share it, if the station is in a cluster.
    #[inline]
    pub(crate) fn spread(&self, station: &mut Station) -> Option<Spread<C>> {
        Spread::of(station, &self.kernel, self.chunks)
    }

    /// # Safety
    ///
    /// The table is the one that it was prepared with. Whatever `body` borrows lasts until the kernel
    /// has finished.
    #[inline(always)]
    pub(super) unsafe fn submit<const N: usize, R: Outcome>(
        self,
        station: &mut Station,
        mut device: DeviceSide,
        trailer: Trailer<'_>,
        body: impl Fn(Rect<N>, C::Data<'_>) -> R + Send + Sync,
    ) -> Result {
        self.check(station, &mut device)?;
        // SAFETY: it has been checked, and the caller's promise.
        unsafe {
            if station.member.is_some() {
                return self.submit_share(station, device, trailer, body);
            }
            self.append(station, device, trailer, body)?;
        }
        station.publish()
    }

    /// Submits this rank's share, between its transfers.
    ///
    /// # Safety
    ///
    /// As for `append`.
    #[inline(never)]
    unsafe fn submit_share<const N: usize, R: Outcome>(
        self,
        station: &mut Station,
        device: DeviceSide,
        trailer: Trailer<'_>,
        body: impl Fn(Rect<N>, C::Data<'_>) -> R + Send + Sync,
    ) -> Result {
        let (name, spread) = (self.name, self.spread(station).expect("it is in a cluster"));
        // A rank whose share is empty has to refuse whatever the others do.
        let appended = self.fate(station, &device).and_then(|_| {
            spread.lead_in(station, name)?;
            // SAFETY: the caller's promise, and a share stays within the whole.
            unsafe {
                Self { kernel: spread.share(), ..self }.append(station, device, trailer, body)
            }?;
            spread.follow_up(station, name)
        });
        appended.and(station.publish())
    }

    /// # Safety
    ///
    /// As for `submit`, and it has been checked.
    #[inline(always)]
    unsafe fn append<const N: usize, R: Outcome>(
        self,
        station: &mut Station,
        device: DeviceSide,
        (table, args): Trailer<'_>,
        body: impl Fn(Rect<N>, C::Data<'_>) -> R + Send + Sync,
    ) -> Result {
        let fate = self.fate(station, &device)?;
        let Self { name, kernel, .. } = self;
        // A rank's share leaves out the boxes of the chunks before its own.
        let skipped = table.len() - kernel.table.len();
        // SAFETY: an entry calls it at the kernel's turn, with the scratch that it asks for.
        let run =
            move |kernel: &Prepared<C>, runner: Runner<'_>| unsafe { kernel.run(runner, body) };
        let entry = Launched { name, fate, device, run, accesses: PhantomData };
        let make = |trailer| {
            // SAFETY: the trailer has the layout of the two.
            let (table, args) = unsafe { stage_both(table, args, trailer) };
            (Prepared { table, args, ..kernel }.skipping(skipped), entry)
        };
        // SAFETY: the caller's promise.
        unsafe { station.append(name, layout_of_both(table, args), make) }.map(drop)
    }

    /// Its fate in a queue as that is now. It fails if the kernel could run nowhere.
    #[inline(always)]
    fn fate(&self, station: &mut Station, device: &DeviceSide) -> Result<Fate> {
        match device {
            _ if self.kernel.split.len() == 0 => Ok(Fate::Cpu),
            Ok(body) if body.has_cpu_body => {
                Ok(station.fate(body.operations(&self.kernel.range()), Some(body.kernel.gauge())))
            }
            Ok(_) => station.fate_with_no_cpu_body(self.name),
            Err(reason) => station.fate_with_no_device_body(self.name, reason),
        }
    }
}

#[cold]
pub(crate) fn unportable(name: Name, reason: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("{name} cannot run on a device: {reason}"))
}
