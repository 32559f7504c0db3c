//! Loops over chunks, and loops that have results.

use crate::support::{Counter, OnDrop, panic_of, pool, scaled};

#[test]
fn each_chunk_comes_whole_with_its_number() {
    let pool = pool(2);
    for (len, width) in [(0, 3), (1, 3), (9, 3), (scaled(1001), 7), (5, usize::MAX)] {
        let mut items = vec![(0, 0); len];
        pool.parallel_for_chunks(&mut items, width, |index, chunk| {
            chunk.fill((index, chunk.len()))
        });
        for (index, chunk) in items.chunks(width).enumerate() {
            assert!(chunk.iter().all(|&item| item == (index, chunk.len())), "{len} by {width}");
        }
    }
    assert!(panic_of(|| pool.parallel_for_chunks(&mut [0], 0, |_, _| ())).contains("at least one"));
}

#[test]
fn a_map_gives_its_results_in_order() {
    let pool = pool(2);
    for range in [4..4, 3..4, 7..7 + scaled(1001), usize::MAX - 5..usize::MAX] {
        let expected = Vec::from_iter(range.clone().map(|index| index.to_string()));
        assert_eq!(pool.parallel_map(range, |index| index.to_string()), expected);
    }
}

#[test]
fn a_map_that_panics_drops_each_result_once() {
    let (pool, made, dropped) = (pool(2), Counter::default(), Counter::default());
    let make = |index| {
        assert!(index != 40, "item");
        made.bump();
        OnDrop(dropped.clone())
    };
    assert_eq!(panic_of(|| pool.parallel_map(0..99, make)), "item");
    assert!(made.get() > 40);
    assert_eq!(dropped.get(), made.get());
}

#[test]
fn a_reduction_is_grouped_in_one_way_whatever_the_threads() {
    let pools = [0, 1, 5].map(pool);
    for len in [0, 1, 2, 65, scaled(20_011)] {
        let [alone, rest @ ..] = pools.each_ref().map(|pool| {
            let group = |a, b| format!("({a} {b})");
            pool.parallel_reduce(3..3 + len, String::new(), |index| index.to_string(), group)
        });
        assert!(rest.iter().all(|grouped| *grouped == alone));
        let indices = alone.split(['(', ' ', ')']).filter_map(|word| word.parse::<usize>().ok());
        assert!(indices.eq(3..3 + len));
    }
}

#[test]
fn a_tiny_loop_that_repeats_has_one_result_whatever_its_pace() {
    let pool = pool(2);
    let sum = |is_slow: bool| {
        let term = |index: usize| {
            if is_slow {
                std::thread::yield_now();
            }
            1.0 / index as f32
        };
        pool.parallel_reduce(1..200, 0.0, term, |a, b| a + b)
    };
    let first = sum(false);
    assert!((1..scaled(5000)).all(|round| sum(round % 500 == 0) == first));
}
