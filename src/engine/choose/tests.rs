//! The chooser on the benchmark's sweep of LSTMs, with a clock that follows made-up machines.

use super::{
    Gauge, Rest,
    chooser::{Bill, Choice, Chooser, Offer, is_hopeless},
};
use crate::{
    device::{Costs, Knowledge},
    plan::Effort,
};
use std::time::Duration;

/// An H100 through CUDA.
const COSTS: Costs =
    Costs { launch: 3.2e3, round_trip: 15e3, copying: 40.0, bandwidth: 2e3, arithmetic: 1e4 };

/// One step of a program: what the model says of it, and what it truly takes.
#[derive(Clone, Copy, Debug)]
struct Step {
    effort: Effort,
    offer: Offer,
    /// The bill for a task on the host after it.
    on_host: Bill,
    truth: Bill,
    /// The program's own nanoseconds.
    pause: f32,
}

/// A step on a CPU of this many operations in a nanosecond, and a device that takes `error` times as
/// long as its costs say.
fn lstm([hidden, batch]: [f32; 2], has_dropout: bool, cpu_rate: f32, error: f32) -> Step {
    let (operations, state) = (batch * hidden * (8.0 * hidden + 60.0), 4.0 * batch * hidden);
    let bytes = 32.0 * hidden * hidden + 3.0 * state;
    let crossing = if has_dropout { state } else { 0.0 };
    let effort = Effort { operations, bytes, launches: 2.0, compiling: 0.0 };
    let (device, fare) = (COSTS.of(effort), COSTS.sending(2.0 * bytes));
    let bill = Bill { cpu: operations / cpu_rate, device: device + COSTS.sending(crossing) };
    let on_host = Bill { cpu: 0.0, device: COSTS.fetching(crossing) };
    Step {
        effort,
        offer: Offer {
            operations,
            bill,
            is_guess: false,
            is_follower: false,
            fare,
            compiling: 0.0,
        },
        on_host,
        truth: Bill { cpu: bill.cpu, device: error * (bill.device + on_host.device) },
        pause: crossing / 4.0,
    }
}

impl Step {
    /// A kernel that truly takes this many nanoseconds on each side. One that is small follows others.
    fn kernel(cpu: f32, device: f32) -> Self {
        let (operations, truth) = (30.0 * cpu, Bill { cpu, device });
        let effort = Effort { operations, bytes: 0.0, launches: 1.0, compiling: 0.0 };
        let offer = Offer {
            operations,
            bill: truth,
            is_guess: false,
            is_follower: effort.is_small(),
            fare: 0.0,
            compiling: 0.0,
        };
        Self { effort, offer, on_host: Bill::default(), truth, pause: 0.0 }
    }

    fn best(&self) -> f32 {
        self.truth.cpu.min(self.truth.device) + self.pause
    }
}

struct Machine {
    chooser: Chooser,
    knowledge: Knowledge,
    rest: Rest,
    /// With one, the CPU's bills are what it has timed, and the CPU is as rough as a real one.
    gauge: Option<Gauge>,
    /// The steps since the last one on the device.
    on_cpu: u32,
    /// The steps that no rest has covered.
    offered: u32,
    now: Duration,
    rng: fastrand::Rng,
}

impl Machine {
    fn new(knowledge: Knowledge) -> Self {
        let rng = fastrand::Rng::with_seed(7);
        Self {
            chooser: Chooser::default(),
            knowledge,
            rest: Rest::default(),
            gauge: None,
            on_cpu: 0,
            offered: 0,
            now: Duration::ZERO,
            rng,
        }
    }

    /// Whether a step goes to the device, by the calls that the engine would make.
    fn place(&mut self, step: &Step) -> bool {
        if self.rest.covers(|| Some(step.truth.cpu)) {
            return false;
        }
        self.offered += 1;
        if self.chooser.is_lap_due() {
            self.chooser.end_lap(self.now);
        }
        let mut offer = step.offer;
        if let Some(gauge) = &self.gauge {
            (offer.bill.cpu, offer.is_guess) = gauge.bill(step.effort, self.knowledge);
        }
        let follows = self.chooser.is_on_device() || step.effort.is_small();
        if follows || !is_hopeless(offer.bill, self.knowledge) {
            self.chooser.choose(offer, self.knowledge);
            self.chooser.charge(step.on_host);
        }
        if !self.chooser.is_on_device() && self.knowledge != Knowledge::Stated {
            self.chooser.leave_on_cpu(step.truth.cpu);
            self.rest = Rest(self.chooser.rest.take().unwrap_or_default());
        }
        self.chooser.is_on_device()
    }

    /// Runs a step, and returns its nanoseconds. The clock is off by up to 5%.
    fn take(&mut self, step: &Step) -> f32 {
        let is_on_device = self.place(step);
        let time = step.truth.on(is_on_device);
        let mut seen = time * (0.95 + 0.1 * self.rng.f32());
        self.on_cpu = if is_on_device { 0 } else { self.on_cpu + 1 };
        if let Some(gauge) = self.gauge.as_ref().filter(|_| !is_on_device) {
            // Caches are cold and workers asleep at first, and now and then a thread is held up.
            seen *= if self.on_cpu <= 6 { 2.0 } else { 1.0 };
            seen += if self.on_cpu == 1 || self.rng.f32() < time / 2e7 { 1e6 } else { 0.0 };
            gauge.note(step.effort, Duration::from_nanos(seen as u64));
        }
        if is_on_device {
            self.chooser.note_waiting(true, || self.now);
            self.chooser.note_waiting(false, || self.now + Duration::from_nanos(seen as u64));
        }
        seen += step.pause;
        self.now += Duration::from_nanos(seen as u64);
        time + step.pause
    }

    /// The mean nanoseconds of a step, over this many milliseconds and at least 100 steps.
    fn run(&mut self, step: &Step, milliseconds: f32) -> f32 {
        let steps = (1e6 * milliseconds / step.best()).max(100.0) as u32;
        (0..steps).map(|_| f64::from(self.take(step))).sum::<f64>() as f32 / steps as f32
    }

    fn moves(&self) -> u32 {
        self.chooser.course().moves
    }
}

fn sweep(new: impl Fn() -> Machine, errors: &[f32]) {
    let mut misses = Vec::new();
    let hiddens = [32.0, 64.0, 128.0, 256.0, 512.0, 1024.0, 2048.0];
    let sizes = hiddens.map(|hidden| [1.0, 4.0, 16.0, 64.0, 256.0].map(|batch| [hidden, batch]));
    let with_errors = |&size| errors.iter().map(move |&error| (size, error));
    for (size, error) in sizes.as_flattened().iter().flat_map(with_errors) {
        for (has_dropout, cpu_rate) in [(false, 30.0), (true, 30.0), (false, 400.0), (true, 400.0)]
        {
            let step = lstm(size, has_dropout, cpu_rate, error);
            // Such a step is never offered.
            if step.offer.operations < super::LEAST_OPERATIONS {
                continue;
            }
            let mut machine = new();
            machine.run(&step, 100.0);
            let ratio = machine.run(&step, 100.0) / step.best();
            if ratio > 1.1 || machine.moves() > 4 {
                misses.push((size, has_dropout, cpu_rate, error, ratio, machine.moves()));
            }
        }
    }
    assert!(misses.is_empty(), "{} misses: {misses:?}", misses.len());
}

#[test]
fn with_true_costs_stated_every_lstm_is_within_a_tenth_of_the_best() {
    sweep(|| Machine::new(Knowledge::Stated), &[1.0]);
}

#[test]
fn with_measured_costs_that_are_far_off_every_lstm_still_is() {
    sweep(|| Machine::new(Knowledge::Measured), &[0.4, 0.8, 1.0, 1.5, 3.5]);
}

#[test]
fn a_cpu_that_starts_cold_and_is_now_and_then_held_up_does_not_change_that() {
    let new = || Machine { gauge: Some(Gauge::default()), ..Machine::new(Knowledge::Measured) };
    sweep(new, &[0.4, 0.8, 1.0, 1.5, 3.5, 6.0]);
}

#[test]
fn a_device_that_has_become_slower_is_left_again() {
    let mut machine = Machine::new(Knowledge::Measured);
    machine.run(&lstm([256.0, 1.0], false, 40.0, 1.0), 200.0);
    assert!(machine.chooser.is_on_device());
    let slowed = lstm([256.0, 1.0], false, 40.0, 4.0);
    machine.run(&slowed, 1000.0);
    assert!(machine.run(&slowed, 5000.0) < 1.05 * slowed.best());
}

#[test]
fn a_device_that_is_far_ahead_is_never_left_and_one_that_is_near_ever_more_rarely() {
    for (cpu_rate, moves) in [(20.0, 1..=1), (50.0, 3..=7)] {
        let (mut machine, step) =
            (Machine::new(Knowledge::Measured), lstm([256.0, 1.0], false, cpu_rate, 1.0));
        assert!(machine.run(&step, 10_000.0) < 1.02 * step.best());
        assert!(moves.contains(&machine.moves()), "{} moves", machine.moves());
    }
}

#[test]
fn a_device_that_lost_its_trial_is_tried_ever_more_rarely() {
    let (mut machine, step) =
        (Machine::new(Knowledge::Measured), lstm([256.0, 1.0], false, 60.0, 3.0));
    assert!(machine.run(&step, 10_000.0) < 1.02 * step.best());
    assert!((4..=8).contains(&machine.moves()), "{} moves", machine.moves());
    let ratio = machine.chooser.course().timed_ratio.expect("both were timed");
    assert!((ratio / (step.truth.device / step.truth.cpu) - 1.0).abs() < 0.02);
}

#[test]
fn a_device_that_has_become_faster_is_found_again() {
    let mut machine = Machine::new(Knowledge::Measured);
    machine.run(&lstm([256.0, 1.0], false, 60.0, 3.0), 200.0);
    assert!(!machine.chooser.is_on_device());
    machine.run(&lstm([256.0, 1.0], false, 60.0, 0.5), 1000.0);
    assert!(machine.chooser.is_on_device());
}

#[test]
fn a_program_that_mostly_pauses_is_placed_by_the_model_and_never_tried() {
    for (cpu_rate, is_for_device) in [(30.0, true), (120.0, false)] {
        let mut machine = Machine::new(Knowledge::Measured);
        for _ in 0..20_000 {
            let pause = 1e7 * machine.rng.f32();
            machine.take(&Step { pause, ..lstm([256.0, 1.0], false, cpu_rate, 1.0) });
            assert!(!machine.chooser.is_trying_device());
        }
        assert_eq!(machine.moves(), u32::from(is_for_device));
    }
}

#[test]
fn a_trial_during_other_work_is_not_believed() {
    let mut machine = Machine::new(Knowledge::Measured);
    while !machine.chooser.is_trying_device() {
        machine.take(&lstm([256.0, 16.0], false, 400.0, 1.0));
    }
    machine.run(&lstm([256.0, 1.0], false, 20.0, 1.0), 100.0);
    assert!(machine.chooser.is_on_device() && machine.chooser.course().timed_ratio.is_none());
}

#[test]
fn a_device_is_not_asked_for_until_it_would_have_saved_30_ms() {
    let (mut chooser, step) = (Chooser::default(), lstm([1024.0, 4.0], false, 30.0, 1.0));
    let mut choices = std::iter::repeat_with(|| chooser.choose(step.offer, Knowledge::Hoped));
    let steps = choices.position(|choice| choice != Choice::Cpu).expect("it never ends");
    assert_eq!(steps, (3e7 / (step.truth.cpu - step.truth.device)) as usize);
    assert_eq!(choices.next(), Some(Choice::Unready));
}

#[test]
fn a_queue_that_has_settled_on_the_cpu_is_seldom_billed_until_its_work_grows() {
    let (mut machine, step) =
        (Machine::new(Knowledge::Measured), lstm([128.0, 2.0], true, 100.0, 1.0));
    (0..100_000).for_each(|_| _ = machine.take(&step));
    assert!(machine.offered < 20_000 && machine.rest.0 > 0.0, "{} were billed", machine.offered);
    assert!(machine.place(&lstm([512.0, 256.0], true, 100.0, 1.0)));
}

#[test]
fn a_device_that_is_far_slower_than_its_costs_say_is_left() {
    for (error, pause) in [(30.0, 0.0), (50.0, 0.0), (50.0, 3e5)] {
        let mut machine = Machine::new(Knowledge::Measured);
        let step = Step { pause, ..lstm([512.0, 1.0], false, 30.0, error) };
        machine.run(&step, 1000.0);
        assert!(pause > 0.0 || machine.run(&step, 1000.0) < 1.5 * step.best());
        machine.run(&step, 10_000.0);
        let ratio = machine.run(&step, 10_000.0) / step.best();
        assert!(ratio < 1.1 && machine.moves() <= 10, "{ratio} after {} moves", machine.moves());
    }
}

#[test]
fn what_small_tasks_would_lose_on_the_device_counts_against_a_move() {
    let (large, small) = (Step::kernel(1e5, 5e3), Step::kernel(300.0, 3.2e3));
    let mut machine =
        Machine { gauge: Some(Gauge::default()), ..Machine::new(Knowledge::Measured) };
    let (mut other_gauge, mut time) = (Some(Gauge::default()), 0.0);
    for _ in 0..10_000 {
        for (step, times) in [(&large, 1), (&small, 60)] {
            time += (0..times).map(|_| machine.take(step)).sum::<f32>();
            std::mem::swap(&mut machine.gauge, &mut other_gauge);
        }
    }
    let ratio = time / 1e4 / (large.truth.cpu + 60.0 * small.truth.cpu);
    assert!(ratio < 1.05 && machine.moves() <= 6, "{ratio} after {} moves", machine.moves());
}

#[test]
fn a_move_pays_for_compiling_any_kernel_since_the_device_began_to_gain() {
    let (mut chooser, compiled) = (Chooser::default(), Step::kernel(1e6, 0.0).offer);
    let new = Offer { compiling: 4e7, ..compiled };
    for offer in [new, compiled] {
        assert_eq!(chooser.choose(offer, Knowledge::Stated), Choice::Cpu);
    }
    chooser.charge(Bill { cpu: 0.0, device: 2e6 });
    assert_eq!(chooser.choose(compiled, Knowledge::Stated), Choice::Device);
}
